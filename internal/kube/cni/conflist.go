package cni

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/containernetworking/cni/pkg/utils"
	"github.com/containernetworking/cni/pkg/version"
)

// A conflist belongs to the node's main CNI. So it is edited as text, and
// withoutPlugin gives back exactly the bytes that withPlugin was given.

// entry is one element of a conflist's plugins.
type entry struct {
	// start and end are offsets in the file.
	start, end int
	isOurs     bool
}

var (
	errNoPlugins = errors.New("it has no list of plugins")
	errVersion   = errors.New("this release of Postern does not know the CNI version")
)

// network is what Postern must know of a conflist.
type network struct {
	Name     string        `json:"name"`
	Version  string        `json:"cniVersion"`
	Versions []string      `json:"cniVersions"`
	Plugins  []pluginEntry `json:"plugins"`
}

// networkOf fails for a network that the plugin could not serve.
func networkOf(conflist []byte) (network, error) {
	var n network
	if err := json.Unmarshal(conflist, &n); err != nil {
		return n, err
	}
	for _, offered := range append(n.Versions, n.Version) {
		if offered != "" && !slices.Contains(version.All.SupportedVersions(), offered) {
			return n, fmt.Errorf("%w %s", errVersion, offered)
		}
	}
	if err := utils.ValidateNetworkName(n.Name); err != nil {
		return n, err
	}
	return n, nil
}

// entries finds the plugins as a runtime does, which takes the last if the key stands twice.
func entries(conflist []byte) ([]entry, error) {
	if err := json.Unmarshal(conflist, new(map[string]json.RawMessage)); err != nil {
		return nil, err
	}
	// The text is valid, so no decoder below can fail on its syntax.
	members := json.NewDecoder(bytes.NewReader(conflist))
	_, _ = members.Token()
	var list json.RawMessage
	var listStart int
	for members.More() {
		key, _ := members.Token()
		var value json.RawMessage
		_ = members.Decode(&value)
		if key == "plugins" {
			list = value
			listStart = int(members.InputOffset()) - len(value)
		}
	}
	return readEntries(list, listStart)
}

func readEntries(list json.RawMessage, listStart int) ([]entry, error) {
	elements := json.NewDecoder(bytes.NewReader(list))
	opening, _ := elements.Token()
	if opening != json.Delim('[') || !elements.More() {
		return nil, errNoPlugins
	}
	var found []entry
	for elements.More() {
		var text json.RawMessage
		_ = elements.Decode(&text)
		var plugin pluginEntry
		if err := json.Unmarshal(text, &plugin); err != nil {
			return nil, err
		}
		end := listStart + int(elements.InputOffset())
		found = append(found, entry{start: end - len(text), end: end, isOurs: plugin.Type == Name})
	}
	return found, nil
}

// withoutPlugin removes each of Postern's entries, wherever another program has moved it.
func withoutPlugin(conflist []byte) ([]byte, error) {
	for {
		list, err := entries(conflist)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(list, func(e entry) bool { return e.isOurs })
		switch {
		case i < 0:
			return conflist, nil
		case i > 0:
			conflist = slices.Concat(conflist[:list[i-1].end], conflist[list[i].end:])
		case len(list) > 1:
			conflist = slices.Concat(conflist[:list[0].start], conflist[list[1].start:])
		default:
			return nil, errors.New("it has no plugin but Postern's")
		}
	}
}

// withPlugin makes plugin the last entry, and the only one of Postern's.
func withPlugin(conflist []byte, plugin pluginEntry) ([]byte, error) {
	if endsWith(conflist, plugin) {
		return conflist, nil
	}
	conflist, err := withoutPlugin(conflist)
	if err != nil {
		return nil, err
	}
	list, err := entries(conflist)
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(plugin)
	end := list[len(list)-1].end
	return slices.Concat(conflist[:end], []byte(",\n    "), text, conflist[end:]), err
}

// endsWith ignores the layout, so that Postern does not take turns with a program that formats the file.
func endsWith(conflist []byte, plugin pluginEntry) bool {
	var parsed network
	if json.Unmarshal(conflist, &parsed) != nil {
		return false
	}
	first := slices.IndexFunc(parsed.Plugins, func(p pluginEntry) bool { return p.Type == Name })
	return first > 0 && first == len(parsed.Plugins)-1 && parsed.Plugins[first] == plugin
}

// asConflist turns the configuration of a single plugin into a list.
func asConflist(conf []byte) ([]byte, error) {
	var list struct {
		Version string            `json:"cniVersion"`
		Name    string            `json:"name"`
		Plugins []json.RawMessage `json:"plugins"`
	}
	if err := json.Unmarshal(conf, &list); err != nil {
		return nil, err
	}
	list.Plugins = []json.RawMessage{conf}
	return json.MarshalIndent(list, "", "  ")
}
