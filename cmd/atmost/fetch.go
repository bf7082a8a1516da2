package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/atmost/atmost"
	"github.com/atmost/atmost/cmd/atmost/internal/fetch"
	"github.com/atmost/atmost/cmd/atmost/internal/fetch/request"
	"github.com/atmost/atmost/cmd/atmost/internal/input"
	"github.com/atmost/atmost/cmd/atmost/internal/progress"
)

func newFetchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fetch [flags] [FILE]",
		Short: "Fetch a list of URLs, as fast as each host allows",
		Long: `Fetch reads a list from FILE or standard input and prints one JSON record for
each item. The list holds a URL a line, or is a CSV or TSV table with a column
of URLs, or holds JSON requests, one a line:

  {"id": 7, "url": "https://example.com/a", "method": "PUT", "json": {"n": 1}}

OpenAI's batch lines are such requests, with --base-url. With --url the list
needs no URLs: each is made from a table's columns, a JSON line's members or {}
for a plain line, percent-encoded. With -X POST, PUT or PATCH the row is then
the JSON body. A record carries its row as "row". See also "atmost help lists".

With -o each body is saved as a file, and a broken download goes on from where it
stopped, in this run or a later one. --out names the files by a column, or by
{name} (the server's, or the end of the URL), {host} and {path}. No name leaves
the folder, and one that is in use fails its item and overwrites nothing.

Each host starts at 6 requests at once, at 2 if shared, or at --per-host or -j if
given, and then gets as many as it takes without refusing or slowing down.
A redirect counts against the host that it leads to. An item that fails on a
healthy host fails alone. A host that refuses or is down is waited for: by default
for 2 minutes, or for up to an hour if it names the time. Unless --stall is given,
a POST may take 10 minutes to start answering, and --timeout replaces the stall
limit.

The exit code is 0 if every item is ok, 1 if any failed, 2 for bad usage or a
file that cannot be read or written, and 130 after Ctrl-C.`,
		Example: `  # Fetch a list, in its order
  atmost fetch -k urls.txt > pages.jsonl

  # Download files; run it again to resume or to retry the failures
  atmost fetch -o downloads --results done.jsonl urls.txt

  # Download a data set under its own names, and verify each file
  atmost fetch -o data --out '{name}' --checksum '{md5}' --results done.jsonl files.tsv

  # Enrich a table: ask an API about each row
  atmost fetch --url 'https://api.example.com/customers/{customer_id}' --parse-json customers.csv

  # Run a batch of prompts, within the token quota that the API announces
  atmost fetch --base-url https://api.example.com -H @key.txt --idempotent batch.jsonl

  # Call an API within its published limits
  atmost fetch -j 8 --rate 600/m --budget 90000/m -H @key.txt requests.jsonl

  # Be polite: one request a second to each host
  atmost fetch --host-rate 1/s urls.txt > pages.jsonl

  # Find the broken links in a spreadsheet
  atmost fetch --check --failed broken.csv links.csv > report.jsonl`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 && strings.Contains(args[0], "://") {
				return errors.New("fetch takes a file of URLs, not a URL; try: echo URL | atmost fetch")
			}
			if len(args) > 1 {
				return fmt.Errorf("fetch reads one list, not %d; join them with cat", len(args))
			}
			return nil
		},
	}
	c := addCommonFlags(cmd, defaultPerHost, 3)
	s := fetch.Settings{Stall: fetch.DefaultStall}
	var limits hostLimits
	f := cmd.Flags()
	f.Lookup("jobs").DefValue = fmt.Sprintf("%d to %d", defaultPerHost, defaultOverall)
	f.Var(count{&limits.perHost, 1}, "per-host", "at most `N` at once for each host (default -j, or 64)")
	f.Func("host-rate", "at most `N/s`, N/m or N/h starts for each host; may be repeated", addRate(&limits.rates))
	f.Var((*seconds)(&limits.giveUp), "give-up", "wait at most this `time` for a host that refuses or is down")
	f.Var((*seconds)(&s.Stall), "stall", "end an attempt that gets no bytes for this `time`")
	addBodyFlags(cmd, &s)
	f.Var((*fetch.Size)(&s.MaxSize), "max-size", "fail a body above this `size`, such as 500K or 2G")
	f.StringVar(&s.Column, "column", "", "the `NAME` or number of a table's column of URLs")
	addAPIFlags(cmd, &s.API, c)
	f.StringVarP(&s.Method, "method", "X", "", "the `METHOD` of items that name none")
	f.StringArrayVarP(&s.Headers, "header", "H", nil, "send `HEADER`: 'Name: value', or @FILE with one a line")
	f.StringArrayVar(&s.AuthOrigins, "auth-origin", nil, "send -H credentials to `ORIGIN`; may be repeated")
	f.StringVar(&s.CACert, "cacert", "", "also trust the certificates in this PEM `FILE`")
	f.BoolVar(&s.LegacyTLS, "legacy-tls", false, "also allow TLS 1.0 and 1.1, and old ciphers")
	f.BoolVar(&c.ResendUnknown, "resend-unknown", false, "on resuming, resend POSTs whose outcome is unknown")
	_ = cmd.RegisterFlagCompletionFunc("method", cobra.FixedCompletions(
		[]string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"}, cobra.ShellCompDirectiveNoFileComp))

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if s.Method = strings.ToUpper(s.Method); s.Method != "" && !request.IsToken(s.Method) {
			return errors.New("-X: want a method such as GET, HEAD or POST")
		}
		if err := settleBodyFlags(cmd, &s); err != nil {
			return err
		}
		if f.Changed("give-up") && limits.giveUp == 0 {
			return errors.New("--give-up: want a time above 0, such as 30s or 2h")
		}
		s.Stall, s.FirstByte = stallLimits(s.Stall, f.Changed("stall"), c.Timeout)
		c.ResendUnknown = c.ResendUnknown || s.API.Idempotent
		limits.apply(c, f.Changed("jobs"), s.Slots())
		path := cmp.Or(strings.Join(args, ""), "-")
		src, err := input.Open(path)
		if err != nil {
			return err
		}
		s.UserAgent = "atmost/" + strings.Trim(cmd.Root().Version, "v()")
		work, err := fetch.Work(s, c.Settings, src)
		if err != nil {
			return err
		}
		if path == "-" && progress.IsTerminal(os.Stdin) {
			c.console.NoDisplay()
			c.console.Say("type one item a line, and end with Ctrl-D")
		}
		paceCollector()
		return execute(c, work)
	}
	return cmd
}

// stallLimits returns the longest waits for the next bytes, and for the first of
// the answer to a POST. No default overrules a time that the user has given.
func stallLimits(stall time.Duration, given bool, timeout time.Duration) (next, first time.Duration) {
	switch {
	case given:
		return stall, stall
	case timeout > 0:
		return 0, 0
	}
	return stall, fetch.DefaultFirstByte
}

const (
	defaultPerHost = 64
	// defaultOverall leaves slots free while a hundred hosts hang.
	defaultOverall = 1024
)

// hostLimits holds the flags that act on each host. Zero is for one that was not given.
type hostLimits struct {
	perHost int
	rates   []atmost.Rule
	giveUp  time.Duration
}

// apply sets the limits in c. jobsGiven says that the user has chosen the overall one,
// and slots is how many requests there are descriptors for.
func (h hostLimits) apply(c *commonFlags, jobsGiven bool, slots int) {
	var adaptive []atmost.AdaptiveOption
	if h.perHost > 0 || jobsGiven {
		adaptive = append(adaptive, atmost.StartAt(cmp.Or(h.perHost, c.Jobs)))
	}
	if h.giveUp > 0 {
		adaptive = append(adaptive, atmost.GiveUpAfter(h.giveUp))
	}
	// A shared limit must be the same on every machine, whatever its descriptors.
	switch {
	case c.shared.wanted():
	case !jobsGiven:
		h.perHost = cmp.Or(h.perHost, defaultPerHost)
		c.Overall = min(max(defaultOverall, h.perHost), slots)
		c.Jobs = min(max(defaultPerHost, h.perHost), c.Overall)
	case c.Jobs > slots:
		if !c.Quiet {
			c.console.Say(fmt.Sprintf("running at most %d at once, not %d; raise ulimit -n for more", slots, c.Jobs))
		}
		c.Jobs = slots
	}
	if c.Options = append(c.Options, atmost.Adaptive(adaptive...)); h.perHost > 0 || h.rates != nil {
		c.Options = append(c.Options, atmost.PerKey(cmp.Or(h.perHost, c.Jobs), h.rates...))
	}
}
