package record

import (
	"encoding/json"
	"testing"
	"time"
)

const courseSample = `{"execs":[{"command":["sh","-c","exit 7"],"started":"2026-01-02T03:04:05Z","finished":"2026-01-02T03:04:06Z","exit_status":7}],` +
	`"more_execs":2,"stopped":"2026-01-02T03:05:00Z",` +
	`"capped":[{"cap":"memory","time":"2026-01-02T03:04:30Z","count":1,"detail":"one was killed"}]}`

func TestStoredCourseStillOpens(t *testing.T) {
	var run Run
	if err := json.Unmarshal([]byte(courseSample), &run); err != nil {
		t.Fatal(err)
	}
	again, err := json.Marshal(run.Course)
	if err != nil || string(again) != courseSample {
		t.Errorf("got %s, %v", again, err)
	}
}

func TestLaterHitOfACapKeepsTheFirstTime(t *testing.T) {
	first := time.Unix(1000, 0)
	var course Course
	course.AddCapHit(CapHit{Cap: CapMemory, Time: first, Count: 1})
	course.AddCapHit(CapHit{Cap: CapProcesses, Time: first, Count: 9})
	course.AddCapHit(CapHit{Cap: CapMemory, Time: first.Add(time.Minute), Count: 3})
	want := CapHit{Cap: CapMemory, Time: first, Count: 3}
	if len(course.Capped) != 2 || course.Capped[0] != want {
		t.Errorf("got %+v", course.Capped)
	}
}
