// This program lets a test call the SOPS library, at the version that kustomize-controller has.
// It answers each JSON request on stdin with one line of JSON. The age keys are in SOPS_AGE_KEY.
//
// It is under testdata so that it does not change the go.mod, by whose content the controllers are cached.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/aes"
	"github.com/getsops/sops/v3/age"
	"github.com/getsops/sops/v3/cmd/sops/common"
	"github.com/getsops/sops/v3/cmd/sops/formats"
	"github.com/getsops/sops/v3/config"
	"github.com/getsops/sops/v3/keyservice"
)

// A request with Recipients encrypts, with one key group for each. Any other decrypts.
type request struct {
	Content    []byte
	From, To   string
	Recipients []string
	Settings   sops.Metadata
}

type answer struct {
	Content []byte
	Error   string
}

func main() {
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var r request
		if in.Decode(&r) != nil || out.Encode(r.answer()) != nil {
			return
		}
	}
}

func (r request) answer() (a answer) {
	defer func() { // kustomize-controller also turns a panic of the library into an error
		if cause := recover(); cause != nil {
			a.Error = fmt.Sprint(cause)
		}
	}()
	convert := r.decrypt
	if r.Recipients != nil {
		convert = r.encrypt
	}
	content, err := convert()
	if err != nil {
		return answer{Error: err.Error()}
	}
	return answer{Content: content}
}

func store(format string) common.Store {
	return common.StoreForFormat(formats.FormatFromString(format), config.NewStoresConfig())
}

func localKeys() []keyservice.KeyServiceClient {
	return []keyservice.KeyServiceClient{keyservice.NewLocalClient()}
}

func (r request) encrypt() ([]byte, error) {
	branches, err := store(r.From).LoadPlainFile(r.Content)
	if err != nil {
		return nil, err
	}
	tree := sops.Tree{Branches: branches, Metadata: r.Settings}
	tree.Metadata.LastModified = time.Now()
	for _, recipient := range r.Recipients {
		tree.Metadata.KeyGroups = append(tree.Metadata.KeyGroups, sops.KeyGroup{&age.MasterKey{Recipient: recipient}})
	}
	dataKey, errs := tree.GenerateDataKeyWithKeyServices(localKeys())
	if errs != nil {
		return nil, errors.Join(errs...)
	}
	err = common.EncryptTree(common.EncryptTreeOpts{Tree: &tree, Cipher: aes.NewCipher(), DataKey: dataKey})
	if err != nil {
		return nil, err
	}
	return store(r.To).EmitEncryptedFile(tree)
}

// decrypt does not check the MAC, like kustomize-controller.
func (r request) decrypt() ([]byte, error) {
	tree, err := store(r.From).LoadEncryptedFile(r.Content)
	if err != nil {
		return nil, err
	}
	dataKey, err := tree.Metadata.GetDataKeyWithKeyServices(localKeys(), sops.DefaultDecryptionOrder)
	if err != nil {
		return nil, err
	}
	if _, err := tree.Decrypt(dataKey, aes.NewCipher()); err != nil {
		return nil, err
	}
	return store(r.To).EmitPlainFile(tree.Branches)
}
