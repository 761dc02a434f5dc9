package signature

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"
	protobundle "github.com/sigstore/protobuf-specs/gen/pb-go/bundle/v1"
	protocommon "github.com/sigstore/protobuf-specs/gen/pb-go/common/v1"
	protorekor "github.com/sigstore/protobuf-specs/gen/pb-go/rekor/v1"
	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/verify"
)

// The annotations in which cosign 2 keeps the parts of a signature.
const (
	signatureAnnotation   = "dev.cosignproject.cosign/signature"
	certificateAnnotation = "dev.sigstore.cosign/certificate"
	logEntryAnnotation    = "dev.sigstore.cosign/bundle"
)

// tagSignature is the format of cosign 2: a layer under the tag sha256-DIGEST.sig, whose payload names the manifest.
type tagSignature struct {
	payload     []byte
	annotations map[string]string
}

func (s tagSignature) verify(manifest digest.Digest, by signer) error {
	// source-controller 1.9 does not compare the digests, and so accepts a signature that was copied from another
	// artifact.
	var claim struct {
		Critical struct {
			Image struct {
				Digest digest.Digest `json:"docker-manifest-digest"`
			} `json:"image"`
		} `json:"critical"`
	}
	if err := json.Unmarshal(s.payload, &claim); err != nil || claim.Critical.Image.Digest != manifest {
		return errors.New("the signature is for another artifact")
	}
	signed, err := s.asBundle(by.keyless)
	if err != nil {
		return err
	}
	identity := by.identity
	if len(identity) == 0 {
		identity = []verify.PolicyOption{verify.WithoutIdentitiesUnsafe()}
	}
	_, err = by.verifier.Verify(signed, verify.NewPolicy(verify.WithArtifact(bytes.NewReader(s.payload)), identity...))
	return err
}

// asBundle puts the parts in the only form that sigstore-go verifies.
func (s tagSignature) asBundle(keyless bool) (*bundle.Bundle, error) {
	signature, err := base64.StdEncoding.DecodeString(s.annotations[signatureAnnotation])
	if err != nil {
		return nil, fmt.Errorf("the signature is damaged: %w", err)
	}
	material := &protobundle.VerificationMaterial{
		Content: &protobundle.VerificationMaterial_PublicKey{PublicKey: &protocommon.PublicKeyIdentifier{}},
	}
	if keyless {
		material, err = s.keylessMaterial()
		if err != nil {
			return nil, err
		}
	}
	sum := sha256.Sum256(s.payload)
	return bundle.NewBundle(&protobundle.Bundle{
		MediaType:            bundleMediaType + "+json;version=0.1", // later versions need a proof that cosign 2 does not store
		VerificationMaterial: material,
		Content: &protobundle.Bundle_MessageSignature{MessageSignature: &protocommon.MessageSignature{
			MessageDigest: &protocommon.HashOutput{Algorithm: protocommon.HashAlgorithm_SHA2_256, Digest: sum[:]},
			Signature:     signature,
		}},
	})
}

func (s tagSignature) keylessMaterial() (*protobundle.VerificationMaterial, error) {
	certificate, _ := pem.Decode([]byte(s.annotations[certificateAnnotation]))
	if certificate == nil {
		return nil, errors.New("the signature was made with a key, and spec.verify has no secretRef")
	}
	entry, err := s.logEntry()
	if err != nil {
		return nil, fmt.Errorf("the signature does not include its entry in the transparency log: %w", err)
	}
	chain := &protocommon.X509CertificateChain{Certificates: []*protocommon.X509Certificate{{RawBytes: certificate.Bytes}}}
	return &protobundle.VerificationMaterial{
		Content:     &protobundle.VerificationMaterial_X509CertificateChain{X509CertificateChain: chain},
		TlogEntries: []*protorekor.TransparencyLogEntry{entry},
	}, nil
}

func (s tagSignature) logEntry() (*protorekor.TransparencyLogEntry, error) {
	var stored struct {
		SignedEntryTimestamp []byte
		Payload              struct {
			Body                     []byte
			IntegratedTime, LogIndex int64
			LogID                    string
		}
	}
	if err := json.Unmarshal([]byte(s.annotations[logEntryAnnotation]), &stored); err != nil {
		return nil, err
	}
	logID, err := hex.DecodeString(stored.Payload.LogID)
	return &protorekor.TransparencyLogEntry{
		LogIndex:          stored.Payload.LogIndex,
		LogId:             &protocommon.LogId{KeyId: logID},
		KindVersion:       &protorekor.KindVersion{Kind: "hashedrekord", Version: "0.0.1"},
		IntegratedTime:    stored.Payload.IntegratedTime,
		InclusionPromise:  &protorekor.InclusionPromise{SignedEntryTimestamp: stored.SignedEntryTimestamp},
		CanonicalizedBody: stored.Payload.Body,
	}, err
}
