package fetch

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/atmost/atmost/cmd/atmost/internal/record"
	"github.com/atmost/atmost/cmd/atmost/internal/results"
)

// stored is what a record says of its file.
type stored struct {
	Filename string // as the server gave it, with --out
	Checksum string // that the file was found to have
	Bytes    int64
	File     string
}

// appendTo must add the last members of a record.
func (s stored) appendTo(f record.Fields) record.Fields {
	if s.Filename != "" {
		f = f.String("filename", s.Filename)
	}
	if s.Checksum != "" {
		f = f.String("checksum", s.Checksum)
	}
	return f.Int("bytes", s.Bytes).String("file", s.File)
}

func storedBy(file *results.File, p results.Position) (stored, error) {
	if !file.MayNameFile(p) {
		return stored{}, nil
	}
	text, err := file.Record(p)
	return parseStored(text), err
}

// parseStored takes a record that it cannot read for one that names no file.
func parseStored(text []byte) stored {
	if s, ok := parseAsStored(text); ok {
		return s
	}
	var s stored
	_ = json.Unmarshal(text, &s)
	return s
}

// parseAsStored reads what appendTo wrote, from the end. Decoding a record would take
// longer than the rest of a resume.
func parseAsStored(text []byte) (s stored, ok bool) {
	text, ok = bytes.CutSuffix(text, []byte("}\n"))
	s.File, text = cutString(text, "file")
	const sizeName = `,"bytes":`
	i := bytes.LastIndex(text, []byte(sizeName))
	if !ok || s.File == "" || i < 0 {
		return s, false
	}
	size, err := strconv.ParseInt(string(text[i+len(sizeName):]), 10, 64)
	s.Bytes = size
	s.Checksum, text = cutString(text[:i], "checksum")
	s.Filename, _ = cutString(text, "filename")
	return s, err == nil && !strings.Contains(s.File, `\`) && !strings.Contains(s.Filename, `\`)
}

// cutString takes the last member from text, if that is a string called name with no
// quote in it. Escapes are left as they are.
func cutString(text []byte, name string) (value string, before []byte) {
	inner, closed := bytes.CutSuffix(text, []byte(`"`))
	i := bytes.LastIndexByte(inner, '"') + 1
	before, named := bytes.CutSuffix(inner[:i], []byte(`,"`+name+`":"`))
	if !closed || !named {
		return "", text
	}
	return string(inner[i:]), before
}
