// Command generate writes the dashboards and the alert rules into the folder
// above. It is a module of its own so that Postern never depends on Grafana's SDK.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
)

func main() {
	files, err := render()
	if err != nil {
		log.Fatal(err)
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join("..", name), content, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

// render returns the generated files by their path under dashboards/.
func render() (map[string][]byte, error) {
	rules, err := alertRules()
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{"prometheus/alerts.yml": rules}
	for name, b := range map[string]board{"overview.json": overview(), "models.json": models(), "fleet.json": fleet()} {
		built, err := b.build()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		content, err := json.MarshalIndent(built, "", "  ")
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		files[name] = append(content, '\n')
	}
	return files, nil
}
