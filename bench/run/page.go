package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// markdownTable has a name, by which a page's markers refer to it.
type markdownTable struct {
	name    string
	columns []string
	rows    [][]string
}

func tableLine(cells []string) string { return "| " + strings.Join(cells, " | ") + " |" }

func (t markdownTable) head() []string {
	return []string{tableLine(t.columns), "|---|" + strings.Repeat("--:|", len(t.columns)-1)}
}

func (t markdownTable) String() string { return t.over(nil) }

// over gives the table with the earlier rows that it does not replace, each in its old place.
func (t markdownTable) over(earlier []string) string {
	lines := slices.Clone(earlier)
	for _, row := range t.rows {
		sameName := func(line string) bool { return strings.HasPrefix(line, tableLine(row[:1])) }
		if index := slices.IndexFunc(lines, sameName); index >= 0 {
			lines[index] = tableLine(row)
		} else {
			lines = append(lines, tableLine(row))
		}
	}
	return strings.Join(slices.Concat(t.head(), lines), "\n") + "\n"
}

// writeInto updates the table between its markers in the Markdown file at path.
func (t markdownTable) writeInto(path string) error {
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	opening, closing := "<!-- bench: "+t.name+" -->\n", "<!-- /bench -->"
	before, rest, _ := strings.Cut(string(page), opening)
	old, after, found := strings.Cut(rest, closing)
	if !found {
		return fmt.Errorf("%s lacks %q, or %q after it", path, opening, closing)
	}
	earlier := strings.FieldsFunc(old, func(r rune) bool { return r == '\n' })
	head := earlier[:min(len(earlier), len(t.head()))]
	if len(head) > 0 && !slices.Equal(head, t.head()) {
		return fmt.Errorf("the table %q in %s has other columns: empty it, and run all its rows", t.name, path)
	}
	return os.WriteFile(path, []byte(before+opening+"\n"+t.over(earlier[len(head):])+"\n"+closing+after), 0o644)
}
