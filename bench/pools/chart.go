package main

import (
	"bytes"
	"fmt"
	"html"
)

// draw returns an SVG bar chart of atmost's time beside the fastest peer's.
func draw(outcomes []outcome) []byte {
	const width, labels, notes, top, step = 860, 300, 160, 40, 28
	longest := 0.0
	for _, o := range outcomes {
		longest = max(longest, o.atmost.ns, o.peer.ns)
	}
	var b bytes.Buffer
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="11">`+"\n", width, top+step*len(outcomes))
	b.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n")
	fmt.Fprintf(&b, `<text x="%d" y="22" font-size="14">Nanoseconds per empty task; shorter is better</text>`+"\n", labels)
	for i, o := range outcomes {
		y := top + i*step
		fmt.Fprintf(&b, `<text x="%d" y="%d" text-anchor="end" font-size="12">%s</text>`+"\n", labels-8, y+15, html.EscapeString(o.row))
		for j, t := range []timing{o.atmost, o.peer} {
			length := t.ns / longest * (width - labels - notes)
			fmt.Fprintf(&b, `<rect x="%d" y="%d" width="%.1f" height="10" fill="%s"/><text x="%.1f" y="%d">%s %s</text>`+"\n",
				labels, y+11*j, length, []string{"#1f6feb", "#a8b1bb"}[j], labels+length+4, y+11*j+9, t.name, t)
		}
	}
	b.WriteString("</svg>\n")
	return b.Bytes()
}
