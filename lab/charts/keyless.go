package charts

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math/big"
	"net/url"
	"time"

	ct "github.com/google/certificate-transparency-go"
	cttls "github.com/google/certificate-transparency-go/tls"
	ctx509 "github.com/google/certificate-transparency-go/x509"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	rekorutil "github.com/sigstore/rekor/pkg/util"
	"github.com/sigstore/sigstore-go/pkg/fulcio/certificate"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore/pkg/signature"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/registry/remote"
)

// The identity for which a Sigstore issues its certificate.
const (
	Issuer  = "https://issuer.example.com"
	Subject = "https://ci.example.com/acme/charts"
)

// Sigstore stands in for the services of keyless signing, which cosign cannot sign without. It has no server.
// One key serves as the certificate authority, as its log and as the transparency log.
type Sigstore struct {
	// TrustedRoot is the content of trusted_root.json.
	TrustedRoot string

	server      *Server
	key, signer *ecdsa.PrivateKey
	logID       [sha256.Size]byte
	certificate *x509.Certificate
	// signedAt is in the past, so that the certificate has expired, as a real one has.
	signedAt time.Time
}

// NewSigstore returns a Sigstore that signs the charts of a server.
func NewSigstore(server *Server) (s *Sigstore, err error) {
	s = &Sigstore{server: server, signedAt: time.Now().Add(-time.Hour)}
	for _, key := range []**ecdsa.PrivateKey{&s.key, &s.signer} {
		*key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if err != nil {
			return nil, err
		}
	}
	start := s.signedAt.Add(-time.Hour)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "lab"}, NotBefore: start, NotAfter: start.Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	authority, err := s.issue(template, template, s.key)
	if err != nil {
		return nil, err
	}
	s.logID = sha256.Sum256(authority.RawSubjectPublicKeyInfo)
	if err := s.certifySigner(authority); err != nil {
		return nil, err
	}
	address := "https://" + server.Host
	logs := map[string]*root.TransparencyLog{hex.EncodeToString(s.logID[:]): {
		BaseURL: address, ID: s.logID[:], ValidityPeriodStart: start,
		PublicKey: s.key.Public(), HashFunc: crypto.SHA256, SignatureHashFunc: crypto.SHA256,
	}}
	authorities := []root.CertificateAuthority{
		&root.FulcioCertificateAuthority{Root: authority, ValidityPeriodStart: start, URI: address},
	}
	trusted, err := root.NewTrustedRoot(root.TrustedRootMediaType01, authorities, logs, nil, logs)
	if err != nil {
		return nil, err
	}
	text, err := trusted.MarshalJSON()
	s.TrustedRoot = string(text)
	return s, err
}

func (s *Sigstore) issue(template, parent *x509.Certificate, holder *ecdsa.PrivateKey) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, parent, holder.Public(), s.key)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}

// certifySigner issues the certificate twice, because the second contains the log's signature of the first.
func (s *Sigstore) certifySigner(authority *x509.Certificate) error {
	subject, err := url.Parse(Subject)
	if err != nil {
		return err
	}
	issuer := certificate.OIDIssuer //nolint:staticcheck // Fulcio still writes this extension, and every verifier reads it.
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotBefore: s.signedAt.Add(-time.Minute), NotAfter: s.signedAt.Add(9 * time.Minute),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageCodeSigning},
		URIs: []*url.URL{subject}, ExtraExtensions: []pkix.Extension{{Id: issuer, Value: []byte(Issuer)}},
	}
	first, err := s.issue(template, authority, s.signer)
	if err != nil {
		return err
	}
	proof, err := s.logCertificate(first)
	if err != nil {
		return err
	}
	template.ExtraExtensions = append(template.ExtraExtensions,
		pkix.Extension{Id: asn1.ObjectIdentifier(ctx509.OIDExtensionCTSCT), Value: proof})
	s.certificate, err = s.issue(template, authority, s.signer)
	return err
}

// logCertificate returns the extension with a signed certificate timestamp (RFC 6962).
func (s *Sigstore) logCertificate(c *x509.Certificate) ([]byte, error) {
	stamp := ct.SignedCertificateTimestamp{LogID: ct.LogID{KeyID: s.logID}, Timestamp: uint64(s.signedAt.UnixMilli())}
	input, err := ct.SerializeSCTSignatureInput(stamp, ct.LogEntry{Leaf: ct.MerkleTreeLeaf{
		TimestampedEntry: &ct.TimestampedEntry{
			EntryType:    ct.PrecertLogEntryType,
			PrecertEntry: &ct.PreCert{IssuerKeyHash: s.logID, TBSCertificate: c.RawTBSCertificate},
		},
	}})
	if err != nil {
		return nil, err
	}
	signed, err := cttls.CreateSignature(*s.key, cttls.SHA256, input)
	if err != nil {
		return nil, err
	}
	stamp.Signature = ct.DigitallySigned(signed)
	one, err := cttls.Marshal(stamp)
	if err != nil {
		return nil, err
	}
	list, err := cttls.Marshal(ctx509.SignedCertificateTimestampList{SCTList: []ctx509.SerializedSCT{{Val: one}}})
	if err != nil {
		return nil, err
	}
	return asn1.Marshal(list)
}

// Sign signs a published chart, and stores the signature as cosign would.
func (s *Sigstore) Sign(ctx context.Context, c Chart, format Format) error {
	repository, err := s.server.repository(c)
	if err != nil {
		return err
	}
	manifest, err := repository.Resolve(ctx, c.Version)
	if err != nil {
		return err
	}
	if format == Bundle {
		return s.pushBundle(ctx, repository, manifest)
	}
	return s.pushTag(ctx, repository, manifest)
}

func (s *Sigstore) pushTag(ctx context.Context, repository *remote.Repository, manifest ocispec.Descriptor) error {
	payload := fmt.Appendf(nil, `{"critical":{"image":{"docker-manifest-digest":%q}}}`, manifest.Digest)
	signed, signerPEM := sign(s.signer, payload), certificatePEM(s.certificate)
	entry, promise := s.logEntry(fmt.Appendf(nil, `{"apiVersion":"0.0.1","kind":"hashedrekord","spec":{`+
		`"data":{"hash":{"algorithm":"sha256","value":"%x"}},"signature":{"content":%q,"publicKey":{"content":%q}}}}`,
		sha256.Sum256(payload), signed, encode(signerPEM)))
	layer, err := oras.PushBytes(ctx, repository, "application/vnd.dev.cosign.simplesigning.v1+json", payload)
	if err != nil {
		return err
	}
	layer.Annotations = map[string]string{
		"dev.cosignproject.cosign/signature": signed,
		"dev.sigstore.cosign/certificate":    string(signerPEM),
		"dev.sigstore.cosign/bundle":         fmt.Sprintf(`{"SignedEntryTimestamp":%q,"Payload":%s}`, promise, entry),
	}
	stored, err := oras.PackManifest(ctx, repository, oras.PackManifestVersion1_0, ocispec.MediaTypeImageConfig,
		oras.PackManifestOptions{Layers: []ocispec.Descriptor{layer}})
	if err != nil {
		return err
	}
	return repository.Tag(ctx, stored, "sha256-"+manifest.Digest.Encoded()+".sig")
}

func (s *Sigstore) pushBundle(ctx context.Context, repository *remote.Repository, manifest ocispec.Descriptor) error {
	const mediaType, payloadType = "application/vnd.dev.sigstore.bundle.v0.3+json", "application/vnd.in-toto+json"
	statement := fmt.Appendf(nil, `{"_type":"https://in-toto.io/Statement/v1","subject":[{"digest":{"sha256":%q}}],`+
		`"predicateType":"https://sigstore.dev/cosign/sign/v1","predicate":{}}`, manifest.Digest.Encoded())
	signed := sign(s.signer,
		fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(payloadType), payloadType, len(statement), statement))
	envelope := fmt.Appendf(nil, `{"payload":%q,"payloadType":%q,"signatures":[{"sig":%q}]}`, encode(statement),
		payloadType, signed)
	body := fmt.Appendf(nil,
		`{"apiVersion":"0.0.1","kind":"dsse","spec":{"envelopeHash":{"algorithm":"sha256","value":"%x"},`+
			`"payloadHash":{"algorithm":"sha256","value":"%x"},"signatures":[{"signature":%q,"verifier":%q}]}}`,
		sha256.Sum256(envelope), sha256.Sum256(statement), signed, encode(certificatePEM(s.certificate)))
	entry, err := s.provenLogEntry(ctx, body)
	if err != nil {
		return err
	}
	bundle := fmt.Appendf(nil, `{"mediaType":%q,"dsseEnvelope":%s,`+
		`"verificationMaterial":{"certificate":{"rawBytes":%q},"tlogEntries":[%s]}}`,
		mediaType, envelope, encode(s.certificate.Raw), entry)
	layer, err := oras.PushBytes(ctx, repository, mediaType, bundle)
	if err != nil {
		return err
	}
	_, err = oras.PackManifest(ctx, repository, oras.PackManifestVersion1_1, mediaType,
		oras.PackManifestOptions{Subject: &manifest, Layers: []ocispec.Descriptor{layer}})
	return err
}

// logEntry returns the first entry of the transparency log, and the log's signature of it.
func (s *Sigstore) logEntry(body []byte) (entry []byte, promise string) {
	entry = fmt.Appendf(nil, `{"body":%q,"integratedTime":%d,"logID":"%x","logIndex":0}`, encode(body),
		s.signedAt.Unix(), s.logID)
	return entry, sign(s.key, entry)
}

// provenLogEntry returns an entry as a bundle has it. The log has no other, so the entry's hash is that of the log.
func (s *Sigstore) provenLogEntry(ctx context.Context, body []byte) (string, error) {
	key, err := signature.LoadSigner(s.key, crypto.SHA256)
	if err != nil {
		return "", err
	}
	hash := sha256.Sum256(append([]byte{0}, body...))
	checkpoint, err := rekorutil.CreateAndSignCheckpoint(ctx, "lab", 1, 1, hash[:], key)
	_, promise := s.logEntry(body)
	return fmt.Sprintf(`{"logId":{"keyId":%q},"kindVersion":{"kind":"dsse","version":"0.0.1"},"integratedTime":%d,`+
		`"canonicalizedBody":%q,"inclusionPromise":{"signedEntryTimestamp":%q},`+
		`"inclusionProof":{"treeSize":1,"rootHash":%q,"checkpoint":{"envelope":%q}}}`,
		encode(s.logID[:]), s.signedAt.Unix(), encode(body), promise, encode(hash[:]), checkpoint), err
}

func sign(key *ecdsa.PrivateKey, message []byte) string {
	sum := sha256.Sum256(message)
	signed, _ := ecdsa.SignASN1(rand.Reader, key, sum[:]) // a key that was generated here cannot fail
	return encode(signed)
}

func encode(content []byte) string { return base64.StdEncoding.EncodeToString(content) }
