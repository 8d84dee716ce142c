package publish

import "github.com/postern/postern/internal/policy"

// Check returns the error that Listen would give for a port now.
func Check(port policy.Publish) error {
	ports, err := Listen([]policy.Publish{port})
	if err != nil {
		return err
	}
	ports.Close()
	return nil
}
