package simulation

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func (c *chaos) cloudFaults() []fault {
	flaky := func(rate float64, faults ...gcesim.Fault) func() {
		return func() {
			c.forAWhile(90*time.Second, func(on bool) {
				c.cloud.SetFaults(func(r gcesim.Request) gcesim.Fault {
					if roll := c.chance(fmt.Sprint(r.Method, r.Zone, r.Names)); on && roll < rate {
						return faults[int(roll/rate*float64(len(faults)))]
					}
					return gcesim.Fault{}
				})
			})
		}
	}
	return []fault{
		{"errors", flaky(0.3, gcesim.Fault{Status: 500}, gcesim.Fault{Status: 502}, gcesim.Fault{Status: 503}, gcesim.Fault{Drop: true})},
		{"lost replies", flaky(0.4, gcesim.Fault{Status: 503, AfterEffect: true}, gcesim.Fault{Drop: true, AfterEffect: true})},
		{"silence", flaky(0.2, gcesim.Fault{Hang: true}, gcesim.Fault{Hang: true, AfterEffect: true})},
		{"slow answers", flaky(0.5, gcesim.Fault{Delay: 2 * time.Second}, gcesim.Fault{Delay: 20 * time.Second})},
		{"failed operations", flaky(0.4, gcesim.Fault{OperationCode: "INTERNAL_ERROR"}, gcesim.Fault{OperationCode: "RESOURCE_OPERATION_RATE_EXCEEDED"})},
		{"outage", flaky(1, gcesim.Fault{Status: http.StatusServiceUnavailable})},
		{"permission withdrawn", flaky(1, gcesim.Fault{Status: http.StatusForbidden, Reason: "forbidden"})},
		{"expired operations", func() {
			c.judge.note(func() { c.judge.expiredAt = append(c.judge.expiredAt, time.Now()) })
			c.cloud.ExpireOperations()
		}},
		{"stockout", func() {
			zones, room := pick(c.random, []string{c.anyZone()}, []string{zoneA, zoneB, zoneC}), c.random.IntN(3)
			c.forAWhile(3*time.Minute, func(on bool) {
				for _, zone := range zones {
					c.cloud.SetCapacity(gcesim.Pool{Zone: zone}, ifElse(on, room, gcesim.Unlimited))
				}
			})
		}},
		{"quota", func() {
			c.forAWhile(3*time.Minute, func(on bool) {
				must(c.t, c.cloud.SetQuota(project, region, gcesim.QuotaCPUs, ifElse(on, 14, gcesim.Unlimited)))
			})
		}},
		{"no Spot", func() {
			c.forAWhile(3*time.Minute, func(on bool) {
				c.cloud.SetCapacity(gcesim.Pool{Zone: zoneA, Provisioning: gcesim.Spot}, ifElse(on, 0, gcesim.Unlimited))
			})
		}},
		{"policy quota", func() {
			c.forAWhile(3*time.Minute, func(on bool) {
				must(c.t, c.cloud.SetQuota(project, region, gcesim.QuotaPolicies, ifElse(on, 2, gcesim.Unlimited)))
			})
		}},
		{"rate limits", func() {
			limits := pick(c.random, gcesim.Limits{WritesPerMinute: 3}, gcesim.Limits{ReadsPerMinute: 40}, gcesim.Limits{BulkInserts: 1, Inserts: 2, Deletes: 2})
			c.forAWhile(3*time.Minute, func(on bool) { c.cloud.SetLimits(ifElse(on, limits, gcesim.Limits{})) })
		}},
		{"unreachable zone", func() {
			zone := c.anyZone()
			c.forAWhile(2*time.Minute, func(on bool) { c.cloud.SetUnreachable(zone, on) })
		}},
		{"credentials expire or are revoked", func() {
			if !c.setup.credentials {
				return
			}
			next, revoked := fmt.Sprint("token", c.random.Uint32()), c.random.IntN(2) == 0
			c.forAWhile(time.Minute, func(on bool) {
				c.cloud.SetToken(next)
				c.set(func(s *switches) { s.token = ifElse(on && revoked, "", next) })
			})
		}},
	}
}

func (c *chaos) vmFaults() []fault {
	// The cloud refuses some of these for a VM that is not running, which is as good.
	onVM := func(do func(gcesim.VM) error) func() {
		return func() {
			if vms := c.nodeVMs(); len(vms) > 0 {
				vm := pick(c.random, vms...)
				c.log(fmt.Sprintf("   on %s: %v", vm.Name, do(vm)))
			}
		}
	}
	return []fault{
		{"preemption", onVM(func(vm gcesim.VM) error { return c.cloud.Preempt(vm.ID) })},
		{"notice of a preemption", onVM(func(vm gcesim.VM) error {
			if c.serves(vm) && c.report(vm.Name, noticeReason) {
				c.undos = append(c.undos, undo{time.Now().Add(2 * time.Minute), func() { _ = c.cloud.Preempt(vm.ID) }})
			}
			return nil
		})},
		{"a health check fails", onVM(func(vm gcesim.VM) error {
			if c.serves(vm) && c.report(vm.Name, sickReason) && c.random.IntN(2) == 0 {
				c.undos = append(c.undos, undo{time.Now().Add(between(c.random, time.Second, 2*time.Minute)), func() { c.recover(vm) }})
			}
			return nil
		})},
		{"VMs fail their health check", func() { c.forAWhile(time.Minute, func(on bool) { c.set(func(s *switches) { s.unfit = on }) }) }},
		{"host error", onVM(func(vm gcesim.VM) error {
			return c.cloud.HostError(vm.ID, between(c.random, 20*time.Second, 3*time.Minute))
		})},
		{"VM stopped", onVM(func(vm gcesim.VM) error { return pick(c.random, c.cloud.Stop, c.cloud.Suspend)(vm.ID) })},
		{"VM removed", onVM(func(vm gcesim.VM) error { return c.cloud.Remove(vm.ID) })},
		{"slurmd dies", onVM(func(vm gcesim.VM) error {
			c.killSlurmd(vm.Name)
			return nil
		})},
		{"deletion protection", onVM(func(vm gcesim.VM) error {
			if c.holds++; c.holds > 1 {
				c.undos = append(c.undos, undo{time.Now().Add(2 * time.Minute), func() { _ = c.cloud.SetDeletionProtection(vm.ID, false) }})
			}
			return c.cloud.SetDeletionProtection(vm.ID, true)
		})},
		{"hold", onVM(func(vm gcesim.VM) error {
			if c.holds++; c.holds > 2 {
				return nil
			}
			err := c.holdVM(vm.Name, true)
			if err != nil { // it may be kept all the same, with no label to show it
				c.undos = append(c.undos, undo{time.Now().Add(2 * time.Minute), func() { _ = c.holdVM(vm.Name, false) }})
			}
			return err
		})},
		{"VMs do not register", func() { c.forAWhile(time.Minute, func(on bool) { c.set(func(s *switches) { s.mute = on }) }) }},
		{"VMs register invalidly", func() { c.forAWhile(time.Minute, func(on bool) { c.set(func(s *switches) { s.invalid = on }) }) }},
		{"Epilogs fail", func() { c.forAWhile(time.Minute, func(on bool) { c.set(func(s *switches) { s.badEpilog = on }) }) }},
		{"leftover or duplicate VM", func() {
			name, zone, status := c.anyNode(), c.anyZone(), pick(c.random, gcesim.StatusRunning, gcesim.StatusTerminated)
			if vm, err := c.tryAddVM(name, zone, status, muteLabel); err == nil { // the name may be taken
				c.judge.plant(vm)
			}
		}},
		{"stranger takes a name", func() {
			labels := pick(c.random, map[string]string{}, map[string]string{instance.ClusterLabel: "other", instance.SpecLabel: "v1-theirs"})
			if vm, err := c.addStranger(c.anyNode(), c.anyZone(), labels); err == nil {
				c.undos = append(c.undos, undo{time.Now().Add(3 * time.Minute), func() { must(c.t, c.cloud.Remove(vm.ID)) }})
			}
		}},
	}
}

func (c *chaos) slurmFaults() []fault {
	admin := func(state string) func() {
		return func() {
			node := c.anyNode()
			c.judge.touch(node)
			c.log(fmt.Sprintf("   on %s: %v", node, c.slurm.Admin("update", "nodename="+node, "state="+state)))
		}
	}
	lag := func() {
		c.blindly(3*time.Minute, func(on bool) { c.set(func(s *switches) { s.slurmLag = ifElse(on, 50*time.Second, 0) }) })
	}
	return []fault{
		{"administrator's drain or down", func() { c.judge.hold(c.busyNode(), pick(c.random, slurm.SetDrain, slurm.SetDrain, slurm.SetDown)) }},
		{"power_up", admin("power_up")},
		{"power_down_force", admin("power_down_force")},
		{"scontrol reboot", func() {
			node := c.busyNode()
			c.judge.note(func() { delete(c.judge.holds, node) })
			c.log(fmt.Sprintf("   on %s: %v", node, c.slurm.Admin(slices.Concat([]string{"reboot"}, pick(c.random, nil, []string{"asap"}), []string{node})...)))
		}},
		{"a node's line is unreadable", func() {
			node := c.busyNode()
			c.blindly(90*time.Second, func(on bool) { c.set(func(s *switches) { s.unreadable = ifElse(on, node, "") }) })
		}},
		{"scancel", func() {
			if jobs := c.slurm.Jobs(); len(jobs) > 0 {
				c.slurm.Cancel(jobs[max(0, len(jobs)-1-c.random.IntN(3))].ID)
			}
		}},
		{"a job is suspended", func() {
			if running := slices.DeleteFunc(c.slurm.Jobs(), func(job slurmsim.Job) bool { return job.State != slurm.Running }); len(running) > 0 {
				id := pick(c.random, running...).ID
				c.log(fmt.Sprintf("   job %d: %v", id, c.slurm.Admin("suspend", c.job(id).Ref())))
			}
		}},
		{"scontrol reconfigure", func() { _ = c.slurm.Admin("reconfigure") }}, // refused while no controller runs
		{"slurmctld comes back with an older node_state", func() {
			if node := c.busyNode(); slices.ContainsFunc(c.slurm.Jobs(), func(job slurmsim.Job) bool { return job.State == slurm.Running && slices.Contains(job.Nodes, node) }) {
				c.log("   on " + node)
				c.slurm.Rewind(node)
			}
		}},
		{"root runs a hook", func() {
			kind, node := pick(c.random, inbox.Suspend, inbox.ResumeFail, inbox.Resume), c.busyNode()
			c.log(fmt.Sprintf("   %s %s", kind, node))
			c.byHand(kind, node)
		}},
		{"slurmctld stops", func() {
			c.blindly(90*time.Second, func(on bool) {
				if len(c.hosts) > 1 {
					c.judge.forgot()
				}
				_ = ifElse(on, c.slurm.StopController, c.slurm.StartController)("primary") // it may be so already
			})
		}},
		{"bad answers from Slurm", func() {
			c.blindly(time.Minute, func(on bool) {
				c.set(func(s *switches) {
					s.slurmFault = func(command slurmsim.Command) slurmsim.Fault {
						kinds := []slurmsim.Fault{slurmsim.Refuse, slurmsim.LoseReply, slurmsim.Cut, slurmsim.Empty, slurmsim.Hang}
						if roll := int(c.chance(command.String()) * 15); on && roll < len(kinds) {
							return kinds[roll]
						}
						return slurmsim.NoFault
					}
				})
			})
		}},
		{"stale answers from Slurm", lag},
		// An answer from before our power-down still shows the drain that it dropped.
		{"a drained node loses its VM while answers are stale", func() {
			if vm, exists := c.cloud.FindVM(c.busyNode()); exists && vm.Labels[strangerLabel] == "" {
				c.judge.hold(vm.Name, slurm.SetDrain)
				c.log(fmt.Sprintf("   on %s: %v", vm.Name, c.cloud.Remove(vm.ID)))
				lag()
			}
		}},
		{"hooks are lost", func() { c.blindly(time.Minute, func(on bool) { c.set(func(s *switches) { s.loseHooks = on }) }) }},
		{"resume files are broken", func() { c.blindly(time.Minute, func(on bool) { c.set(func(s *switches) { s.loseJobData = on }) }) }},
	}
}

// busyNode prefers a node on which something is happening.
func (c *chaos) busyNode() string {
	name := ""
	if vms := c.nodeVMs(); len(vms) > 0 {
		name = pick(c.random, vms...).Name
	}
	return cmp.Or(name, c.anyNode())
}

func (c *chaos) daemonFaults() []fault {
	crash := fault{"crash at a durable step", func() { c.daemon().fuse.Store(1 + c.random.Int64N(14)) }}
	return []fault{
		crash, crash, crash,
		{"kill -9", func() { c.daemon().kill("at random") }},
		{"state lost", func() { c.daemon().host.loseState(c.random.IntN(2) == 0) }},
		{"database deleted under the daemon", func() {
			c.judge.forgot()
			must(c.t, os.RemoveAll(c.daemon().host.dir+"/state.db"))
		}},
		{"disk full", func() {
			c.blindly(time.Minute, func(on bool) { c.set(func(s *switches) { s.diskFull, s.diskFreed = on, time.Now() }) })
		}},
		{"bad inbox file", func() {
			_ = os.WriteFile(fmt.Sprint(c.daemon().host.dir, "/inbox/", c.random.Uint32()), []byte("rubbish"), 0o600) // there may be no inbox yet
		}},
	}
}

// edits are no faults, but they meet them. A daemon that is dead refuses each.
func (c *chaos) edits() []fault {
	trigger := fault{"replace_trigger changes or is restored", func() {
		_ = c.reconfigure(strings.ReplaceAll(c.setup.nodesets, "first", pick(c.random, "first", "second", "third")))
	}}
	return []fault{
		trigger, trigger,
		{"a nodeset shrinks or is removed", func() {
			// The last one has no static addresses, and is a slice's if any is.
			kept, last, _ := strings.Cut(c.setup.nodesets, ifElse(c.usesMIGs(), "[nodeset.tpu]", "[nodeset.wide]"))
			shrunk := "[nodeset." + ifElse(c.usesMIGs(), "tpu", "wide") + "]" + regexp.MustCompile(`max_nodes = \d+`).ReplaceAllString(last, "max_nodes = "+ifElse(c.usesMIGs(), "4", "2"))
			edited := kept + pick(c.random, "", shrunk)
			c.forAWhile(3*time.Minute, func(on bool) { _ = c.reconfigure(ifElse(on, edited, c.setup.nodesets)) })
		}},
		{"reload of a bad config", func() {
			c.set(func(s *switches) { s.badConfig = true })
			if errOf(c.daemon().Reload(c.t.Context())) == nil {
				c.t.Error("a bad config was taken")
			}
			c.set(func(s *switches) { s.badConfig = false })
		}},
		{"replace", func() { _ = errOf(c.daemon().Replace(c.t.Context(), control.Replace{Nodes: c.busyNode()})) }},
		{"login VM removed", func() {
			if vms := c.logins(); len(vms) > 0 {
				must(c.t, c.cloud.Remove(pick(c.random, vms...).ID))
			}
		}},
		{"stranger takes an address", func() {
			nic := gcesim.NIC{Subnet: "fixed", IP: fmt.Sprint("127.77.1.1", c.random.IntN(4))}
			squatter := gcesim.VM{Project: project, Zone: zoneC, Name: "squatter", Labels: map[string]string{strangerLabel: "true"}, NICs: []gcesim.NIC{nic}}
			if vm, err := c.cloud.AddVM(squatter); err == nil {
				c.undos = append(c.undos, undo{time.Now().Add(2 * time.Minute), func() { must(c.t, c.cloud.Remove(vm.ID)) }})
			}
		}},
	}
}
