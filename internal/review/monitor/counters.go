package monitor

import (
	"maps"
	"slices"
	"time"
)

const (
	// maxValues bounds each label whose values the task chooses.
	maxValues = 100
	// maxValuesPerRun keeps one flood of names from taking every place.
	maxValuesPerRun = 25
	// A value unused for retireAfter gives up its place when another needs it.
	retireAfter = 7 * 24 * time.Hour
	maxValueLen = 253
)

// counter is one series.
type counter struct {
	value uint64
	first time.Time // of the earliest event counted
}

type seriesKey struct {
	family string
	labels labelValues
}

// add counts n for a run at the time at. The values are bounded here.
func (s *state) add(run *cursor, at time.Time, n uint64, name string, values ...string) {
	if n == 0 {
		return
	}
	key := seriesKey{family: name}
	for i, l := range s.families[name].labels {
		key.labels[i] = other
		if l.values == nil {
			key.labels[i] = s.admit(run, name, i, values[i])
		} else if slices.Contains(l.values, values[i]) {
			key.labels[i] = values[i]
		}
	}
	if !s.hasRoomFor(key) {
		key.labels = s.families[name].unnamed(key.labels)
	}
	c := s.counters[key]
	if c.value == 0 || at.Before(c.first) {
		c.first = at
	}
	c.value += n
	s.counters[key] = c
	s.dirty = true
}

// hasRoomFor applies maxNamed.
func (s *state) hasRoomFor(key seriesKey) bool {
	if _, exists := s.counters[key]; exists || s.maxNamed == 0 {
		return true
	}
	named := 0
	for have := range s.counters {
		if have.family == key.family && have.labels != s.families[key.family].unnamed(have.labels) {
			named++
		}
	}
	return named < s.maxNamed
}

// admit returns the value that stands for text in a family's i-th label.
func (s *state) admit(run *cursor, name string, i int, text string) string {
	if text == "" || text == other {
		return other
	}
	value := labelText(text)
	label := name + "." + s.families[name].labels[i].name
	if s.Values[label] == nil {
		s.Values[label] = make(map[string]time.Time)
	}
	lastUse := s.Values[label]
	if _, known := lastUse[value]; !known {
		if run.Named[label] >= maxValuesPerRun {
			return other
		}
		if len(lastUse) >= maxValues {
			s.retire(name, i, lastUse)
		}
		if len(lastUse) >= maxValues {
			return other
		}
		if run.Named == nil {
			run.Named = make(map[string]int)
		}
		run.Named[label]++
	}
	lastUse[value] = s.now
	return value
}

// retire frees one place if it can. The value's series end: adding them to
// other would look like new denials.
func (s *state) retire(name string, i int, lastUse map[string]time.Time) {
	for value, used := range lastUse {
		if s.now.Sub(used) > retireAfter {
			delete(lastUse, value)
			maps.DeleteFunc(s.counters, func(key seriesKey, _ counter) bool {
				return key.family == name && key.labels[i] == value
			})
			return
		}
	}
}
