package knowledge

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/kljensen/snowball/english"
)

// extractStems returns the Snowball stems of the words of text except stop words, so that "warped" matches "warping".
func extractStems(text string) (stems []string) {
	for _, word := range splitWords(text) {
		const stopWords = " a an and are at be best by do does for from good has have how i in is it its material " +
			"my not of off on or part parts print prints should that the this to use what when which why with "
		if strings.Contains(stopWords, " "+word+" ") {
			continue
		}
		stems = append(stems, english.Stem(word, true))
	}
	return stems
}

func sortUnique(terms []string) []string { return slices.Compact(slices.Sorted(slices.Values(terms))) }

// Index is an inverted index of entries. It is read-only and safe for concurrent use.
type Index struct {
	entries []Entry
	terms   map[string]postingList
}

// postingList records the occurrences of one stem.
type postingList struct {
	// postings has the index and the weight of each entry that contains the stem.
	postings          []posting
	documentFrequency float64
}

type posting struct {
	entryIndex int32
	weight     float32
}

// NewIndex returns a search index of entries. A word in an ID, title or alias has a much higher weight than one in the
// text.
func NewIndex(entries []Entry) *Index {
	index := &Index{entries: entries, terms: map[string]postingList{}}
	for i, e := range entries {
		addPostings := func(stems []string, weight float64, documentFrequency float64) {
			for _, stem := range sortUnique(stems) {
				t := index.terms[stem]
				index.terms[strings.Clone(stem)] = postingList{
					append(t.postings, posting{int32(i), float32(weight)}),
					t.documentFrequency + documentFrequency,
				}
			}
		}
		bodyStems := extractStems(e.Text)
		addPostings(extractStems(e.ID+" "+e.Title+" "+strings.Join(e.Aliases, " ")), 3, 0)
		addPostings(extractStems(e.ID), 1, 0)
		// normalize the weight by text length, because a long text matches many queries
		addPostings(bodyStems, min(1, math.Sqrt(150/float64(len(bodyStems)))), 1)
	}
	return index
}

// Hit is an entry that matches a query.
type Hit struct {
	Entry
	Score float64
}

// Search returns the entries that match the stems of query, ranked with inverse document frequency weights.
func (index *Index) Search(query string) (hits []Hit) {
	scores := make([]float64, len(index.entries))
	for _, stem := range sortUnique(extractStems(query)) {
		t := index.terms[stem]
		inverseFrequency := math.Log(1 + float64(len(index.entries))/(1+t.documentFrequency))
		for _, entryPosting := range t.postings {
			scores[entryPosting.entryIndex] += float64(entryPosting.weight) * inverseFrequency
		}
	}
	for i, score := range scores {
		if score > 0 {
			hits = append(hits, Hit{index.entries[i], score})
		}
	}
	slices.SortStableFunc(hits, func(a, b Hit) int { return cmp.Compare(b.Score, a.Score) })
	return hits
}

// FindExcerpt returns the line of e.Text that contains the most stems of query.
func (e Entry) FindExcerpt(query string) (excerpt string) {
	queryStems := sortUnique(extractStems(query))
	maxMatchCount := 0
	for line := range strings.Lines(e.Text) {
		stems, matchCount := extractStems(line), 0
		for _, stem := range queryStems {
			if slices.Contains(stems, stem) {
				matchCount++
			}
		}
		if matchCount > maxMatchCount {
			excerpt = fmt.Sprintf("%.240s", strings.TrimSpace(line))
			maxMatchCount = matchCount
		}
	}
	return excerpt
}
