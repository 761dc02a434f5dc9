package loopback

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

// Certificate is a self-signed serving certificate, and so its own authority.
// It is valid for IP, localhost and the names under Domain.
type Certificate struct {
	PEM     []byte
	File    string
	KeyFile string
	pair    tls.Certificate
}

// NewCertificate makes a certificate and writes it and its key into dir.
func NewCertificate(dir string) (*Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("generate serving key: %w", err)
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "fluxstrap lab"},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(0, 1, 0),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		IsCA:                  true,
		BasicConstraintsValid: true,
		IPAddresses:           []net.IP{net.ParseIP(IP)},
		DNSNames:              []string{"localhost", "*." + Domain},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("sign serving certificate: %w", err)
	}
	keyDER, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return nil, fmt.Errorf("encode serving key: %w", err)
	}
	c := &Certificate{
		PEM:     pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		File:    filepath.Join(dir, "ca.crt"),
		KeyFile: filepath.Join(dir, "ca.key"),
		pair:    tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key},
	}
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER})
	if err := errors.Join(os.WriteFile(c.File, c.PEM, 0o600), os.WriteFile(c.KeyFile, keyPEM, 0o600)); err != nil {
		return nil, fmt.Errorf("write serving certificate: %w", err)
	}
	return c, nil
}

// Transport returns a transport that trusts this certificate alone and uses no proxy.
func (c *Certificate) Transport() *http.Transport {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.PEM)
	return &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}
}
