package main

import (
	"io"
	"regexp"
	"strings"
	"testing"
)

func TestAdviceIsForFlagsThatRunLacks(t *testing.T) {
	for _, e := range equivalents {
		for flag := range strings.FieldsSeq(e.flags) {
			root := newRoot()
			root.SetOut(io.Discard)
			root.SetArgs([]string{"run", flag})
			if err := root.Execute(); err == nil || !strings.HasSuffix(err.Error(), e.advice) {
				t.Errorf("%s: got %v", flag, err)
			}
		}
		for _, flag := range regexp.MustCompile(`--[a-z-]+`).FindAllString(e.advice, -1) {
			if newRunCommand().Flag(flag[2:]) == nil && !strings.Contains(e.flags, flag) {
				t.Errorf("the advice for %s names %s, which run lacks", e.flags, flag)
			}
		}
	}
}
