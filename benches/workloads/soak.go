// A light stream that makes and ends windows, state, timers and side input windows for as long as it runs.

package main

import (
	"fmt"
	"log"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/window"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/state"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/timers"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"
)

const (
	soakPause = 20 * time.Millisecond
	soakKeys  = 5
	// Events are a millisecond of event time apart, so an hour makes about 18,000 windows.
	soakWindowEvents = 10
	// The source moves its watermark only after a whole chunk, so one must end before the runner checkpoints it.
	soakChunkEvents = soakWindowEvents
)

func init() {
	register.DoFn6x1[beam.Window, state.Provider, timers.Provider, int64, []byte, func(int64), error](&countInWindow{})
	register.Function3x2(checkSideWindow)
	register.Function1x0(reportProgress)
}

// soak lasts at least a minute at scale 1. After each chunk it prints how many events have reached its end.
func soak(scaled func(int64) int64) {
	count := scaled(int64(time.Minute/soakPause)) / soakChunkEvents * soakChunkEvents
	run(count/soakWindowEvents*soakKeys, count, func(s beam.Scope) {
		source := &feed{Count: count, Keys: soakKeys, Chunk: soakChunkEvents, Pause: soakPause}
		events := beam.ParDo(s, source, beam.Impulse(s))
		events = beam.WindowInto(s, window.NewFixedWindows(soakWindowEvents*time.Millisecond), events)
		events = beam.ParDo(s, checkSideWindow, events, beam.SideInput{Input: beam.DropKey(s, events)})
		counter := &countInWindow{Seen: state.MakeValueState[int64]("seen"), Flush: timers.InEventTime("flush")}
		beam.ParDo0(s, reportProgress, beam.ParDo(s, counter, events))
	})
}

func checkSideWindow(key int64, value []byte, next func(*[]byte) bool) (int64, []byte) {
	count := 0
	for other := []byte(nil); next(&other); {
		count++
	}
	if count != soakWindowEvents {
		log.Fatalf("a side input window has %d values, want %d", count, soakWindowEvents)
	}
	return key, value
}

type countInWindow struct {
	Seen  state.Value[int64]
	Flush timers.EventTime
}

func (c *countInWindow) ProcessElement(w beam.Window, sp state.Provider, tp timers.Provider, _ int64, _ []byte, _ func(int64)) error {
	seen, _, err := c.Seen.Read(sp)
	if err != nil {
		return err
	}
	c.Flush.Set(tp, w.MaxTimestamp().ToTime())
	return c.Seen.Write(sp, seen+1)
}

func (c *countInWindow) OnTimer(sp state.Provider, _ timers.Provider, _ int64, _ timers.Context, emit func(int64)) {
	seen, _, err := c.Seen.Read(sp)
	if err != nil {
		panic(err)
	}
	emit(seen)
}

func reportProgress(seen int64) {
	if want := int64(soakWindowEvents / soakKeys); seen != want {
		log.Fatalf("a key has %d values in a window, want %d", seen, want)
	}
	groups.Add(1)
	if total := values.Add(seen); total%soakChunkEvents == 0 {
		fmt.Println(total)
	}
}
