package guest

import (
	"fmt"
	"time"
)

const (
	heartbeatInterval = time.Second
	// heartbeatPatience is how many intervals an answer may take.
	heartbeatPatience = 30
)

// keepHeartbeat gives the guest up if it stops answering. It counts ticks and
// reads no clock, so the time for which Postern itself is stopped does not count.
func (c *Client) keepHeartbeat(interval time.Duration, patience int) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	unanswered := make(chan struct{}, 1)
	missed := 0
	for missed < patience {
		select {
		case <-c.session.Done():
			return
		case <-ticker.C:
		}
		select {
		case unanswered <- struct{}{}:
			missed = 0
			go func() {
				_, _ = c.ask(Call{Beat: time.Now()}) // any reply is a sign of life
				<-unanswered
			}()
		default:
			missed++
		}
	}
	c.session.Fail(fmt.Errorf("the guest hangs: it has not answered for %v", time.Duration(patience)*interval))
}
