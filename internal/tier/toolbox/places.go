package toolbox

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/wire"
	"github.com/postern/postern/internal/tier/shim"
)

// A call gets those of its caller's own folders that it names. A link that a tool can have made
// names nothing: otherwise one called `install` would give the next `npm install` whatever it leads to.

// maxUnfollowed bounds the links that one call looks into, in order to explain them.
const maxUnfollowed = 100

// readPlaces sets named and unfollowed.
func (c *call) readPlaces() {
	open := slices.Concat(c.first.layout.WritableHostFolders(), temporaryFolders, []string{c.home, c.run.Inputs.Workspace})
	c.named = make(map[string]bool)
	c.unfollowed = make(map[string]string)
	for _, place := range c.asked.Places {
		path, isLink := furthestTrusted(place, open)
		c.named[path] = true
		if isLink && len(c.unfollowed) < maxUnfollowed {
			c.unfollowed[path] = string(place.Real)
		}
	}
}

// furthestTrusted returns the first link on the way to a place that lies in one of the open folders, or else the place.
func furthestTrusted(place shim.Place, open []string) (path string, isLink bool) {
	for _, link := range wire.Convert[string](place.Links) {
		if hostpath.WithinAny(link, open) {
			return link, true
		}
	}
	return string(place.Real), false
}

// noteUnfollowed tells the caller of each link that leads nowhere in the tool's box for that reason.
func (c *call) noteUnfollowed() {
	for _, link := range slices.Sorted(maps.Keys(c.unfollowed)) {
		target := c.unfollowed[link]
		isCallers, _ := c.findAnywhere(c.from.files, target)
		if isCallers && c.from.layout.Over(target).Kind == layout.Empty && !c.has(target) {
			c.note(fmt.Sprintf("the tool %s does not get %.200s through the link %.200s, which a tool may have made; name that path itself",
				c.tool.Name, target, link))
		}
	}
}

// explainFailure names, once in a run, the grants that the caller has and a failed tool lacks. The program
// itself can only say that a file does not exist. It returns nil if there is nothing to say.
func (c *call) explainFailure(status int) error {
	const firstSignalled = 129
	if status == 0 || status >= firstSignalled || c.run.Session.Console.IsQuiet() {
		return nil
	}
	granted := c.run.Inputs.Policy.Filesystem
	lacking := slices.DeleteFunc(slices.Concat(granted.Write, granted.Read), func(name string) bool {
		path := hostpath.Real(hostpath.Expand(name, c.home, c.run.Inputs.Workspace))
		isAgents := slices.ContainsFunc(strings.Split(name, "/"), isPrivate)
		return isAgents || !c.from.layout.Shows(path) || c.own.layout.Shows(path)
	})
	text := fmt.Sprintf("the tool %s does not have the run's %s", c.tool.Name, listSome(lacking))
	if len(lacking) == 0 || !c.ledger.isNewLack(text) {
		return nil
	}
	return cure.With(errors.New(text), "If that is why it failed, list the path in that tool's `filesystem`")
}
