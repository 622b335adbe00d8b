// Package docs embeds the manual, so that the program can serve it.
package docs

import (
	"embed"
	"io/fs"
	"strings"
)

//go:embed *.md
var files embed.FS

// Page is one page of the manual, in Markdown.
type Page struct{ ID, Title, Text string }

// ListPages returns the manual, sorted by id.
func ListPages() (pages []Page) {
	names, _ := fs.Glob(files, "*.md") // embedded files are always readable
	for _, name := range names {
		text, _ := files.ReadFile(name)
		title, _, _ := strings.Cut(string(text), "\n")
		pages = append(pages, Page{strings.TrimSuffix(name, ".md"), strings.Trim(title, "# \r"), string(text)})
	}
	return pages
}
