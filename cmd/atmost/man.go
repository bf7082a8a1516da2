package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
)

// newManCommand prints one page for the whole tree. cobra/doc would make a page
// a command, and bring a Markdown and a YAML module with it.
func newManCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "man",
		Short:  "Print the manual page, in roff",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := io.WriteString(cmd.OutOrStdout(), manPage(cmd.Root()))
			return err
		},
	}
}

func manPage(root *cobra.Command) string {
	var b strings.Builder
	escape := strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "\n.", "\n\\&.").Replace
	// Help texts are laid out already, so they are not filled.
	block := func(heading, text string) {
		if text = strings.TrimRight(text, "\n"); text != "" {
			fmt.Fprintf(&b, "%s\n.nf\n\\&%s\n.fi\n", heading, escape(text))
		}
	}
	fmt.Fprintf(&b, ".TH ATMOST 1 \"\" \"atmost %s\"\n.SH NAME\natmost \\- %s\n", escape(root.Version), escape(root.Short))
	block(".SH DESCRIPTION", root.Long)
	block(".SH EXAMPLES", root.Example)
	for _, cmd := range root.Commands() {
		if cmd.IsAdditionalHelpTopicCommand() {
			block(".SH "+strings.ToUpper(cmd.Name()), cmd.Long)
		}
		if !cmd.IsAvailableCommand() {
			continue
		}
		block(".SH "+strings.ToUpper(cmd.CommandPath()), cmd.UseLine()+"\n\n"+cmd.Long)
		block(".SS Options", cmd.NonInheritedFlags().FlagUsagesWrapped(78))
		block(".SS Examples", cmd.Example)
	}
	return b.String()
}
