package diagnose

import "time"

// Timing is how long one stage took.
type Timing struct {
	Name    string  `json:"name"`
	Seconds float64 `json:"seconds"`
}

// Timings are the stages that succeeded, in order.
type Timings []Timing

// Time runs a stage, and records it if it succeeds.
func (t *Timings) Time(name string, hop func() error) error {
	start := time.Now()
	if err := hop(); err != nil {
		return err
	}
	*t = append(*t, Timing{name, float64(time.Since(start).Milliseconds()) / 1000})
	return nil
}
