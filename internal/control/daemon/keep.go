package daemon

import (
	"errors"
	"fmt"
	"time"

	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
)

// upkeep is how an interface stood when its filter was last loaded, or failed to be.
type upkeep struct {
	surroundings
	failure error
	retry   time.Time
	missing bool
}

// surroundings is what a loaded filter takes for granted.
type surroundings struct {
	link dataplane.LinkFacts
	// cookies is empty unless the filter uses them.
	cookies string
}

func (d *Daemon) survey(name string) surroundings {
	running, _ := d.controller.running() // keep reports the error
	s, _ := surveyWith(name, running[name])
	return s
}

func surveyWith(name string, at dataplane.Attachment) (s surroundings, found bool) {
	if s.link, found = dataplane.Survey(name); at.UsesCookies {
		s.cookies = dataplane.CookieFacts()
	}
	return s, found
}

// keep loads the recorded policy wherever it is missing, or was made for other surroundings.
// It leaves alone a filter that is not the recorded one, since that is newer than the record.
func (d *Daemon) keep() {
	c := d.controller
	if unlock, err := c.Folder.Lock(); err == nil {
		defer unlock()
	}
	record, _ := c.Folder.Read() // start has logged the error
	if c.Folder.Unsaved() && c.Folder.Save(record) == nil {
		d.Log.Info("the state folder is up to date again")
	}
	running, err := c.running()
	if err != nil {
		d.report(record, err.Error())
		return
	}
	var problems []string
	for _, name := range record.Names() {
		if applied := record.Interfaces[name].InForce; applied == nil {
			delete(d.kept, name)
		} else if err := d.keepOne(name, applied, running[name]); err != nil {
			problems = append(problems, fmt.Sprintf("%s: %v", name, err))
		}
	}
	for _, name := range d.Interfaces {
		if iface := record.Interfaces[name]; iface.InForce == nil && iface.Confirmed == nil && running[name].Hook == "" {
			problems = append(problems, name+": it has no policy yet")
		}
	}
	d.report(record, problems...)
}

func (d *Daemon) keepOne(name string, applied *state.Applied, at dataplane.Attachment) error {
	was, known := d.kept[name]
	now, found := surveyWith(name, at)
	if !found {
		if !was.missing {
			d.Log.Warn("waiting for the interface", "interface", name)
		}
		d.kept[name] = upkeep{missing: true}
		return errors.New("there is no such interface")
	}
	var why cause
	switch filtered := at.Hook != ""; {
	case filtered && at.ID != applied.ID:
		return nil
	case was.failure != nil && was.surroundings == now && time.Now().Before(was.retry):
		return was.failure
	case !known:
		why = atStart
	case !filtered:
		why = "the interface has no filter"
	case was.link != now.link:
		why = "the interface changed"
	case was.cookies != now.cookies:
		why = "a sysctl or an address changed"
	case was.failure != nil:
		why = "retry"
	default:
		return nil
	}
	hook, err := d.controller.restore(name, applied)
	d.countReload(err)
	if err != nil {
		d.kept[name] = upkeep{surroundings: now, failure: err, retry: time.Now().Add(retryInterval)}
		d.Log.Error("cannot restore the policy", "policy", applied.Manifest.Name, "interface", name, "error", err)
		return err
	}
	// The link is taken from before the load, so that a change during it counts. The load itself may tune sysctls.
	d.kept[name] = upkeep{surroundings: surroundings{now.link, d.survey(name).cookies}}
	d.Log.Info("restored", "policy", applied.Manifest.Name, "interface", name, "hook", hook, "cause", why)
	return nil
}
