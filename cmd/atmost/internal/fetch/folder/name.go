package folder

import (
	"encoding/hex"
	"errors"
	"net/url"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/atmost/atmost/cmd/atmost/internal/results"
)

const longestStem = 100 // bytes

// NameFor returns the host and path of u in a form that every file system
// takes, then the request's key, then the path's extension.
// The key alone keeps names apart, so the rest is free to lose detail. The query
// is left out because it may hold a token.
func NameFor(u *url.URL, key results.Key) string {
	rest, ext := u.Path, ""
	for _, inner := range []bool{false, true} {
		e := path.Ext(rest)
		if len(e) < 2 || len(e) > 9 || strings.ContainsFunc(e[1:], notASCIIWord) || inner && e != ".tar" {
			break
		}
		rest, ext = strings.TrimSuffix(rest, e), e+ext
	}
	words := strings.FieldsFunc(u.Hostname()+"/"+rest, func(r rune) bool {
		return r != '.' && r != '-' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
	})
	for i := range words {
		words[i] = strings.Trim(words[i], ".-")
	}
	stem := strings.Join(slices.DeleteFunc(words, func(w string) bool { return w == "" }), "_")
	if len(stem) > longestStem { // the end of a path says the most
		stem = strings.ToValidUTF8(stem[:longestStem/2-1]+"~"+stem[len(stem)-longestStem/2:], "")
	}
	if first, _, _ := strings.Cut(stem, "."); stem == "" || isDeviceLike(first) {
		stem = "_" + stem
	}
	return stem + "-" + hex.EncodeToString(key[:]) + ext
}

func notASCIIWord(r rune) bool {
	return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r)
}

// isDeviceLike takes in more than Windows reserves. It stays so, or files would change their names.
func isDeviceLike(name string) bool {
	return slices.Contains([]string{"con", "prn", "aux", "nul", "com", "lpt"}, strings.ToLower(strings.TrimRight(name, "0123456789")))
}

// IsNameFor reports whether NameFor may have made name, for key or a repeat of it.
func IsNameFor(name string, key results.Key) bool {
	return strings.Contains(name, "-"+hex.EncodeToString(key[:len(key)/2]))
}

// isDevice reports whether Windows reserves name, with any extension.
func isDevice(name string) bool {
	name, _, _ = strings.Cut(name, ".")
	if name = strings.TrimRight(name, " "); len(name) < 3 || len(name) > len("conout$") {
		return false
	}
	switch name = strings.ToLower(name); name[:min(len(name), 3)] {
	case "com", "lpt":
		return utf8.RuneCountInString(name[3:]) == 1 && strings.Contains("0123456789¹²³", name[3:])
	}
	return slices.Contains([]string{"con", "prn", "aux", "nul", "conin$", "conout$"}, name)
}

// Portable returns text from a URL or a server as one element of a name, which is
// the same on every system, and shows in a terminal as what it is.
func Portable(text string) string {
	text = strings.Map(func(r rune) rune {
		if r == utf8.RuneError || unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) || strings.ContainsRune(`/\:*?"<>|`, r) {
			return '_'
		}
		return r
	}, text)
	kept := strings.TrimRight(text, ". ") // Windows drops these
	if text = kept + strings.Repeat("_", len(text)-len(kept)); isDevice(text) {
		return "_" + text
	}
	return text
}

// CleanName returns name without "." elements, or why it cannot be a Target's.
func CleanName(name string) (string, error) {
	name = filepath.ToSlash(name)
	elements := strings.Split(name, "/")
	switch last := elements[len(elements)-1]; {
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return "", errors.New("the file's name holds a control character, or is not UTF-8")
	case last == "" || last == ".":
		return "", errors.New("the file's name is empty, or that of a folder")
	case elements[0] == "" || slices.Contains(elements, "..") || filepath.VolumeName(name) != "":
		return "", errors.New(`the file's name could leave the folder: it is absolute, or has ".." in it`)
	}
	name = path.Clean(name)
	switch {
	case runtime.GOOS == "windows" && slices.ContainsFunc(strings.Split(name, "/"), func(e string) bool { return Portable(e) != e }):
		return "", errors.New("the file's name is one that Windows reserves or does not take")
	case len(name) >= len(partPrefix) && strings.EqualFold(name[:len(partPrefix)], partPrefix):
		return "", errors.New("the file's name starts with " + partPrefix + ", which is for files that are not whole")
	}
	return name, nil
}
