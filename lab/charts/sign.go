package charts

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/notaryproject/notation-core-go/signature/jws"
	"github.com/notaryproject/notation-core-go/testhelper"
	"github.com/notaryproject/notation-go"
	notationregistry "github.com/notaryproject/notation-go/registry"
	"github.com/notaryproject/notation-go/signer"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/fluxstrap/fluxstrap/lab/process"
)

// Format is one of the two ways in which cosign stores a signature.
type Format bool

// The formats.
const (
	// Tag is the default of cosign 2.
	Tag Format = false
	// Bundle is the default of cosign 3.
	Bundle Format = true
)

// CosignKey signs with the real cosign, and with no transparency log.
type CosignKey struct {
	// Public is the content of cosign.pub.
	Public       string
	program, dir string
}

// NewCosignKey has the program generate a key in an empty folder.
func NewCosignKey(ctx context.Context, program, dir string) (CosignKey, error) {
	k := CosignKey{program: program, dir: dir}
	if err := k.run(ctx, "generate-key-pair"); err != nil {
		return k, err
	}
	public, err := os.ReadFile(filepath.Join(dir, "cosign.pub"))
	k.Public = string(public)
	return k, err
}

// Sign signs a chart that the server has published.
func (k CosignKey) Sign(ctx context.Context, s *Server, c Chart, format Format) error {
	return k.run(ctx, "sign", "--yes", "--key=cosign.key", "--tlog-upload=false", "--use-signing-config=false",
		fmt.Sprintf("--new-bundle-format=%t", format), "--allow-http-registry",
		"--registry-username="+s.Username, "--registry-password="+s.Password, s.PlainHost+"/charts/"+c.Name+":"+c.Version)
}

func (k CosignKey) run(ctx context.Context, args ...string) error {
	cmd := exec.CommandContext(ctx, k.program, args...)
	cmd.Dir, cmd.Env = k.dir, []string{"HOME=" + k.dir, "COSIGN_PASSWORD="}
	_, err := process.Output(cmd)
	return err
}

// NotationAuthority returns the certificate to trust for SignWithNotation.
func NotationAuthority() string {
	return string(certificatePEM(testhelper.GetECRootCertificate().Cert))
}

// SignWithNotation signs a published chart with Notation's library.
func SignWithNotation(ctx context.Context, s *Server, c Chart) error {
	leaf, root := testhelper.GetECLeafCertificate(), testhelper.GetECRootCertificate()
	key, err := signer.NewGenericSigner(leaf.PrivateKey, []*x509.Certificate{leaf.Cert, root.Cert})
	if err != nil {
		return err
	}
	repository, err := s.repository(c)
	if err != nil {
		return err
	}
	_, err = notation.Sign(ctx, key, notationregistry.NewRepository(repository), notation.SignOptions{
		SignerSignOptions: notation.SignerSignOptions{SignatureMediaType: jws.MediaTypeEnvelope},
		ArtifactReference: c.Version,
	})
	return err
}

func certificatePEM(certificate *x509.Certificate) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})
}

func (s *Server) repository(c Chart) (*remote.Repository, error) {
	repository, err := remote.NewRepository(s.PlainHost + "/charts/" + c.Name)
	if err != nil {
		return nil, err
	}
	login := auth.Credential{Username: s.Username, Password: s.Password}
	repository.PlainHTTP, repository.Client = true, &auth.Client{Credential: auth.StaticCredential(s.PlainHost, login)}
	return repository, nil
}
