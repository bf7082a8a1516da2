package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/cmd/atmost/internal/fetch"
	"github.com/atmost/atmost/cmd/atmost/internal/fetch/request"
	"github.com/atmost/atmost/httplimit"
)

// addAPIFlags declares the flags of fetch that are for calling an API.
func addAPIFlags(cmd *cobra.Command, s *fetch.APISettings, c *commonFlags) {
	f := cmd.Flags()
	f.Func("url", "make each URL from a `TEMPLATE` with {column}, {member} or {}", setText(&s.URL))
	f.Func("base-url", "put this `URL` before relative ones", setText(&s.BaseURL))
	f.BoolVar(&s.ParseJSON, "parse-json", false, `put a JSON answer in "json", in place of "body"`)
	f.Func("record-header", "keep the response's header of this `NAME`; may be repeated", func(name string) error {
		if !request.IsToken(name) {
			return errors.New("want the name of one header, such as ETag")
		}
		s.RecordHeaders = append(s.RecordHeaders, name)
		return nil
	})
	f.Func("budget", "at most `N/m`, N/s, N/h or N/d model tokens; may be repeated", func(text string) error {
		n, per, err := parseRate(text)
		c.Options = append(c.Options, atmost.Budget(httplimit.Tokens, n, per))
		if s.Budget == 0 || n < s.Budget {
			s.Budget = n
		}
		return err
	})
	f.BoolVar(&s.Idempotent, "idempotent", false, "POSTs may be repeated: retry them, and resend them on resuming")
}

// setText returns the function of a flag that an unset shell variable must not turn off.
func setText(to *string) func(string) error {
	return func(text string) error {
		if *to = text; text == "" {
			return errors.New("it is empty")
		}
		return nil
	}
}
