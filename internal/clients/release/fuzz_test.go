package release

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// FuzzUnpack holds that an archive gives plain files and folders inside its own folder, or an error.
func FuzzUnpack(f *testing.F) {
	f.Add("rbac.yaml", "", byte(tar.TypeReg), uint16(0o644), uint16(0))
	f.Add("rbac.yaml", "", byte(tar.TypeReg), uint16(0o644), uint16(30))
	f.Add("./", "", byte(tar.TypeDir), uint16(0), uint16(0))
	f.Add("../beside.yaml", "", byte(tar.TypeReg), uint16(0o644), uint16(0))
	f.Add("roles", "..", byte(tar.TypeSymlink), uint16(0o777), uint16(0))
	f.Add("a.yaml", "../beside.yaml", byte(tar.TypeLink), uint16(0o644), uint16(0))
	f.Fuzz(func(t *testing.T, name, link string, kind byte, mode, cut uint16) {
		const content, last = "kind: Role\n", "roles/last.yaml"
		var packed bytes.Buffer
		zip := gzip.NewWriter(&packed)
		archive := tar.NewWriter(zip)
		if archive.WriteHeader(&tar.Header{Name: name, Linkname: link, Typeflag: kind, Mode: int64(mode)}) != nil {
			return
		}
		check(t, archive.WriteHeader(&tar.Header{Name: last, Mode: 0o644, Size: int64(len(content))}))
		_, err := archive.Write([]byte(content))
		check(t, errors.Join(err, archive.Close(), zip.Close()))
		packed.Truncate(max(0, packed.Len()-int(cut)))

		parent := t.TempDir()
		dir := filepath.Join(parent, "release")
		check(t, os.Mkdir(dir, 0o700))
		if unpack(&packed, dir) == nil {
			if got, err := os.ReadFile(filepath.Join(dir, last)); err != nil || string(got) != content {
				t.Errorf("unpacked with no error, but the last file holds %q, %v", got, err)
			}
		}
		check(t, fs.WalkDir(os.DirFS(parent), ".", func(path string, entry fs.DirEntry, err error) error {
			if err == nil && path != "." && (!strings.HasPrefix(path+"/", "release/") || !entry.IsDir() && !entry.Type().IsRegular()) {
				t.Errorf("the archive made %s, of type %s", path, entry.Type())
			}
			return nil // a name that is too long to walk is inside all the same
		}))
	})
}

// FuzzChecksums holds that an archive passes if and only if a line gives its own sum under its own name.
func FuzzChecksums(f *testing.F) {
	f.Add([]byte("archive"), "00  install.yaml", "\r\n")
	f.Add([]byte{}, "", "")
	f.Add([]byte("archive"), "  "+archiveName, "\n\n")
	f.Fuzz(func(t *testing.T, archive []byte, before, after string) {
		sum := fmt.Sprintf("%x", sha256.Sum256(archive))
		if strings.Contains(before+after, sum) {
			return
		}
		file := func(line string) []byte { return []byte(before + "\n" + line + "\n" + after) }
		for line, want := range map[string]bool{
			sum + "  " + archiveName: true, sum + " *" + archiveName + "\r": true, // as sha256sum writes it, and on Windows
			sum + "  install.yaml": false, sum + "  " + archiveName + ".sig": false, sum[1:] + "  " + archiveName: false, sum + "\n" + archiveName: false,
		} {
			if listed(archive, file(line)) != want || listed(append(archive, 0), file(line)) {
				t.Errorf("%q: want %t", file(line), want)
			}
		}
	})
}
