package main

import "github.com/spf13/cobra"

// newListsTopic returns the page of "atmost help lists".
func newListsTopic() *cobra.Command {
	return &cobra.Command{
		Use:   "lists",
		Short: "How fetch reads odd lists and tables",
		Long: `A list is in UTF-8, or in UTF-16 with a byte-order mark, and may be gzipped. Its
form is found from its first 100 lines. XML and aria2's format are refused with a
command that converts them. A line above 1 MiB fails, and is left out of --failed.

URLs
  Spaces and non-ASCII characters are percent-encoded, and the fragment is dropped.
  With no scheme a URL gets https, or http for loopback. It must then look like a
  host: an IP address, a name under a real or private top-level domain, or a name
  with a port and a path. So "Total" and "links.csv" are never fetched. A heading
  such as "URL" is skipped, with any titles above it. A line or cell with several
  URLs fails, but one after a slash or in a query is a part of the first.

Tables with a column of URLs
  Cells are separated by commas, semicolons, tabs or |. A line that is a URL as a
  whole is not cut at its commas unless a header or --column says that it is a
  row: give --column 1 for a table with no header that starts with its URLs.
  Rows with URLs right above the header, as sort leaves them, are items. Up to two
  other rows with a URL may count as titles. The header may be a comment.
  A row with more cells than the header fails, since a comma may have cut its URL.
  A comment starts with "# " and has no URL, so "#12" is a cell. To leave out a
  row, start it with "# not sent: ". A cell in quotes may span lines. A quote is
  text if it is never closed, or if it would swallow another row's URL.

JSON requests
  "method" defaults to -X, or else POST with a body and GET without. "headers" has
  strings or arrays of them, which replace those of -H. Unknown members are
  ignored, but "header", "data", "payload" and "params" fail the item as likely
  mistakes. So does a checksum or a file's name, such as "md5" or "out", that
  --checksum or --out does not use: rename it "_md5" to go without. A record of
  atmost's own fails too, as its body is a response.

Lists for --url
  Lines that are JSON objects are data, whatever their members are called.
  Otherwise the template decides. With {name}, the header is the row that has the
  names, and titles above it are skipped. With only {1} or {-1}, a first row that
  is plainly a header is skipped, and one that may be fails. With only {}, each
  line is a value. With no placeholder, the list is a table with a header if it
  is named .csv or .tsv or plainly is one.
  Cells are trimmed unless they are in quotes, and those missing at the end of a
  row are empty. A comment starts with "# ". A row fails if it has too many cells
  or only one, stands right above the header, or looks like a comment too.
  In "row", a column with no name or a repeated one gets its number, as in "_3".
  A value in the host may hold only what a host's name may, and a template that is
  one placeholder takes the value as the whole URL.

Relative URLs
  --base-url goes before a URL that starts with /, or in JSON one with no scheme.
  Its path and query are kept, and a version such as /v1 that both have counts once.`,
	}
}
