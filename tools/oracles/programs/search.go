// A search engine: an inverted index, scorers, a cache of results, and edits to its documents.
// subjects.py has its commands.
package main

import (
	"bufio"
	"container/heap"
	"fmt"
	"math"
	"math/rand"
	"os"
	"sort"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

const (
	documentCount = 40000
	termCount     = 30000
	cacheSize     = 5000
	pageSize      = 10
)

type Entity struct {
	ID      int
	Updated int64
}

type Author struct {
	Entity
	Name       string
	Reputation float64
	Views      int64
}

type Document struct {
	Entity
	Title   string
	Author  *Author
	Length  int32
	Deleted bool
	Tags    []uint16
	Clicks  [4]int32
}

type Posting struct {
	Document  int32
	Frequency int32
}

type Term struct {
	Text     string
	Postings []Posting
	Queries  int
}

type Hit struct {
	Document *Document
	Score    float64
}

// Hits is a heap with the worst hit on top.
type Hits []Hit

func (hits Hits) Len() int           { return len(hits) }
func (hits Hits) Less(a, b int) bool { return hits[a].Score < hits[b].Score }
func (hits Hits) Swap(a, b int)      { hits[a], hits[b] = hits[b], hits[a] }
func (hits *Hits) Push(hit any)      { *hits = append(*hits, hit.(Hit)) }
func (hits *Hits) Pop() any {
	last := (*hits)[len(*hits)-1]
	*hits = (*hits)[:len(*hits)-1]
	return last
}

type Booster interface {
	Boost(document *Document) float64
}

type Freshness struct {
	Now      int64
	HalfLife float64
}

type Popularity struct {
	Weights [4]float64
}

type Topics struct {
	Favoured map[uint16]float64
}

func (booster *Freshness) Boost(document *Document) float64 {
	return 1 / (1 + float64(booster.Now-document.Updated)/booster.HalfLife)
}

func (booster *Popularity) Boost(document *Document) float64 {
	boost := document.Author.Reputation
	for week, clicks := range document.Clicks {
		boost += booster.Weights[week] * float64(clicks)
	}
	return boost
}

func (booster *Topics) Boost(document *Document) float64 {
	boost := 0.0
	for _, tag := range document.Tags {
		boost += booster.Favoured[tag]
	}
	return boost
}

type Result struct {
	Query        string
	Hits         Hits
	Newer, Older *Result
}

// Cache keeps its results in a ring, from the newest to the oldest.
type Cache struct {
	Results map[string]*Result
	Ring    Result
	Misses  int
}

func (cache *Cache) unlink(result *Result) {
	result.Newer.Older = result.Older
	result.Older.Newer = result.Newer
}

func (cache *Cache) link(result *Result) {
	result.Older, result.Newer = cache.Ring.Older, &cache.Ring
	result.Older.Newer, cache.Ring.Older = result, result
}

func (cache *Cache) Get(query string, compute func() Hits) Hits {
	result, found := cache.Results[query]
	if found {
		cache.unlink(result)
	} else {
		cache.Misses++
		result = &Result{Query: query, Hits: compute()}
		cache.Results[query] = result
	}
	cache.link(result)
	if len(cache.Results) > cacheSize {
		oldest := cache.Ring.Newer
		cache.unlink(oldest)
		delete(cache.Results, oldest.Query)
	}
	return result.Hits
}

type Index struct {
	Documents []*Document
	Terms     map[string]*Term
	Scores    []float64
	Touched   []int32
	Boosters  []Booster
	Cache     Cache
	Clock     int64
	random    *rand.Rand
}

func (index *Index) word() string {
	skewed := math.Pow(index.random.Float64(), 1.3)
	return "word" + strconv.Itoa(int(skewed*termCount))
}

func NewIndex() *Index {
	index := &Index{Terms: map[string]*Term{}, random: rand.New(rand.NewSource(1))}
	authors := make([]*Author, 5000)
	for id := range authors {
		authors[id] = &Author{Entity{ID: id}, fmt.Sprint("author ", id), index.random.Float64(), 0}
	}
	for id := 0; id < documentCount; id++ {
		author := authors[index.random.Intn(len(authors))]
		document := &Document{Entity: Entity{ID: id}, Title: fmt.Sprint("page ", id), Author: author}
		document.Tags = []uint16{uint16(id % 97), uint16(id % 301)}
		for count := 10 + index.random.Intn(30); count > 0; count-- {
			index.add(document, index.word())
		}
		index.Documents = append(index.Documents, document)
	}
	topics := &Topics{Favoured: map[uint16]float64{}}
	for tag := uint16(0); tag < 300; tag += 5 {
		topics.Favoured[tag] = index.random.Float64()
	}
	popularity := &Popularity{[4]float64{0.04, 0.03, 0.02, 0.01}}
	index.Boosters = []Booster{&Freshness{Now: 1 << 30, HalfLife: 1e9}, popularity, topics}
	index.Scores = make([]float64, documentCount)
	index.Cache.Results = map[string]*Result{}
	index.Cache.Ring.Newer, index.Cache.Ring.Older = &index.Cache.Ring, &index.Cache.Ring
	return index
}

func (index *Index) add(document *Document, word string) {
	term := index.Terms[word]
	if term == nil {
		term = &Term{Text: word}
		index.Terms[word] = term
	}
	document.Length++
	if last := len(term.Postings) - 1; last >= 0 && term.Postings[last].Document == int32(document.ID) {
		term.Postings[last].Frequency++
		return
	}
	term.Postings = append(term.Postings, Posting{int32(document.ID), 1})
}

func (index *Index) score(term *Term) {
	term.Queries++
	rarity := math.Log(documentCount / float64(len(term.Postings)))
	for _, posting := range term.Postings {
		document := index.Documents[posting.Document]
		if document.Deleted {
			continue
		}
		if index.Scores[posting.Document] == 0 {
			index.Touched = append(index.Touched, posting.Document)
		}
		frequency := float64(posting.Frequency)
		index.Scores[posting.Document] += rarity * frequency / (frequency + float64(document.Length)/25)
	}
}

func (index *Index) Search(query string) Hits {
	index.Touched = index.Touched[:0]
	for _, word := range strings.Fields(query) {
		if term, found := index.Terms[word]; found {
			index.score(term)
		}
	}
	best := make(Hits, 0, pageSize)
	for _, id := range index.Touched {
		hit := Hit{index.Documents[id], index.Scores[id]}
		index.Scores[id] = 0
		for _, booster := range index.Boosters {
			hit.Score += booster.Boost(hit.Document)
		}
		if len(best) < pageSize {
			heap.Push(&best, hit)
		} else if hit.Score > best[0].Score {
			best[0] = hit
			heap.Fix(&best, 0)
		}
	}
	sort.Sort(sort.Reverse(best))
	return best
}

func (index *Index) Step() {
	index.Clock++
	query := index.word()
	if index.random.Intn(2) == 0 {
		query += " " + index.word()
	}
	hits := index.Cache.Get(query, func() Hits { return index.Search(query) })
	for _, hit := range hits {
		atomic.AddInt64(&hit.Document.Author.Views, 1)
	}
	if len(hits) > 0 {
		hits[index.random.Intn(len(hits))].Document.Clicks[index.Clock%4]++
	}
	edited := index.Documents[index.random.Intn(documentCount)]
	edited.Updated, edited.Deleted = index.Clock, index.Clock%50 == 0
}

func main() {
	index := NewIndex()
	for step := 0; step < 4*cacheSize; step++ {
		index.Step()
	}
	fmt.Println("done")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); fmt.Println("done") {
		command, argument, _ := strings.Cut(lines.Text(), " ")
		if command != "work" {
			takeCensus(index, argument)
			continue
		}
		duration, _ := time.ParseDuration(argument + "ms")
		end := time.Now().Add(duration)
		for more := true; more; more = time.Now().Before(end) {
			for step := 0; step < 100; step++ {
				index.Step()
			}
		}
	}
}
