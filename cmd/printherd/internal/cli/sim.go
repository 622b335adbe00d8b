package cli

import (
	"bufio"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/printherd/printherd/cmd/printherd/internal/demo"
	"github.com/printherd/printherd/connectors/simulator"
	"github.com/printherd/printherd/internal/config"
)

const maxSimulatorCount = 5000

type simCommand struct {
	kong.Plugins
	Speed       float64  `default:"1" placeholder:"N" help:"Simulation speed relative to real time."`
	Printing    bool     `help:"Begin in the middle of a long print."`
	Faults      []string `name:"fault" placeholder:"[ID:]NAME" help:"Inject a fault, on one printer or on all. An unknown name lists them."`
	Interactive bool     `help:"Read lines from standard input: inject FAULT, clear FAULT, start, pause, resume, cancel, finish, take-part or power-cycle, each with an optional ID after it."`

	families []simFamilyFlags
}

// simFamilyFlags are the flags of one family's simulators. Either models or model is nil.
type simFamilyFlags struct {
	simulator.Family
	simulatorCount *int
	models         *[]string
	model          *string
}

func (f simFamilyFlags) getModel(index int) string {
	if f.models == nil {
		return *f.model
	}
	return (*f.models)[index%len(*f.models)]
}

func (c *simCommand) declareFlags() {
	for i, family := range demo.ListSimulatorFamilies() {
		spec := flagSpec{name: family.Kind, placeholder: "N", help: family.CountHelp}
		if i == 0 {
			spec.help += " With neither count, one of each kind."
		}
		c.families = append(c.families, simFamilyFlags{
			Family:         family,
			simulatorCount: declareFlag[int](&c.Plugins, spec),
		})
	}
	for i, family := range c.families {
		spec := flagSpec{
			name:         family.Name + "-model",
			placeholder:  "MODEL",
			help:         family.ModelHelp,
			defaultValue: family.DefaultModel,
		}
		if family.DefaultModel == "" {
			c.families[i].model = declareFlag[string](&c.Plugins, spec)
		} else {
			c.families[i].models = declareFlag[[]string](&c.Plugins, spec)
		}
	}
}

// normalizeFlags validates the flags. If every count is 0, it sets each to 1.
func (c *simCommand) normalizeFlags() error {
	var countFlags []string
	var counts []int
	totalCount, isInRange := 0, true
	for _, family := range c.families {
		if family.models != nil && len(*family.models) == 0 {
			return fmt.Errorf("--%s-model is empty; expected at least one model name", family.Name)
		}
		countFlags = append(countFlags, "--"+family.Kind)
		counts = append(counts, *family.simulatorCount)
		totalCount += *family.simulatorCount
		isInRange = isInRange && *family.simulatorCount >= 0 && *family.simulatorCount <= maxSimulatorCount
	}
	if !isInRange || totalCount > maxSimulatorCount {
		return fmt.Errorf(
			"%s: expected non-negative counts with a sum of at most %d, actual %v",
			strings.Join(countFlags, " and "),
			maxSimulatorCount, counts,
		)
	}
	if !(c.Speed > 0 && c.Speed <= 1e6) {
		return fmt.Errorf("--speed must be above 0 and at most 1000000, actual %g", c.Speed)
	}
	if totalCount == 0 {
		for _, family := range c.families {
			*family.simulatorCount = 1
		}
	}
	return nil
}

type simulatorSet []simulator.Simulator

func (c *simCommand) Run(ctx context.Context, streams *console) error {
	if err := c.normalizeFlags(); err != nil {
		return err
	}
	simulators, err := c.startSimulators()
	for _, s := range simulators {
		defer s.Close()
	}
	if err != nil {
		return err
	}
	for _, fault := range c.Faults {
		tokens := strings.Split(fault, ":")
		slices.Reverse(tokens)
		if err := simulators.executeCommand(append([]string{"inject"}, tokens...)); err != nil {
			return fmt.Errorf("--fault: %w", err)
		}
	}
	var entries []config.Printer
	for _, s := range simulators {
		entries = append(entries, s.Entry)
	}
	encoded, err := config.EncodePrinters(entries)
	if err != nil {
		return err
	}
	if _, err := streams.Out.Write(encoded); err != nil {
		return err
	}
	fmt.Fprintf(
		streams.Err,
		"%d simulated printers are running. Give the configuration to printherd serve --config. Ctrl-C stops them.\n",
		len(simulators),
	)
	lines := make(chan string)
	if c.Interactive {
		go func() { // a read of standard input cannot be interrupted, so the goroutine runs until the process exits
			for scanner := bufio.NewScanner(streams.In); scanner.Scan(); {
				lines <- scanner.Text()
			}
		}()
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case line := <-lines:
			if err := simulators.executeCommand(strings.Fields(line)); err != nil {
				fmt.Fprintln(streams.Err, err)
			}
		}
	}
}

func (c *simCommand) startSimulators() (simulators simulatorSet, err error) {
	spools := []simulator.Filament{
		{Slot: 0, Material: "PLA", Color: "#00AE42"}, {Slot: 1, Material: "PLA", Color: "#FFFFFF"},
		{Slot: 2, Material: "PLA", Color: "#000000"}, {Slot: 3, Material: "PETG", Color: "#FFFFFF"},
	}
	for _, family := range c.families {
		for i := range *family.simulatorCount {
			simulator, err := family.Start(simulator.FamilyOptions{
				ID: fmt.Sprint(family.Name, "-", i+1), Model: family.getModel(i),
				Speed: c.Speed, Filaments: spools[:min(family.SlotCount, len(spools))], Seed: i,
			})
			if err != nil {
				return simulators, err
			}
			simulators = append(simulators, simulator)
		}
	}
	if c.Printing {
		job := simulator.NewSampleJob("long-print.gcode", 2000)
		for i, s := range simulators {
			s.BeginMidPrint(job, 1+i%100)
		}
	}
	return simulators, nil
}

// executeCommand applies the interactive command in tokens to the simulator that it names, or to all of them.
func (set simulatorSet) executeCommand(tokens []string) error {
	if len(tokens) == 0 {
		return nil
	}
	command, args := tokens[0], tokens[1:]
	action := map[string]func(*simulator.Machine){
		"pause":       (*simulator.Machine).Pause,
		"resume":      (*simulator.Machine).Resume,
		"cancel":      (*simulator.Machine).Cancel,
		"finish":      (*simulator.Machine).Finish,
		"take-part":   (*simulator.Machine).RemovePart,
		"power-cycle": (*simulator.Machine).PowerCycle,
		// a busy simulator continues its print
		"start": func(m *simulator.Machine) { _ = m.StartAtMachine(simulator.NewSampleJob("from-the-screen.gcode", 100)) },
	}[command]
	if setFault := map[string]func(*simulator.Machine, simulator.Fault){
		"inject": (*simulator.Machine).InjectFault,
		"clear":  (*simulator.Machine).ClearFault,
	}[command]; setFault != nil && len(args) > 0 {
		fault, err := simulator.ParseFault(args[0])
		if err != nil {
			return err
		}
		action = func(m *simulator.Machine) { setFault(m, fault) }
		args = args[1:]
	}
	if action == nil || len(args) > 1 {
		return fmt.Errorf(
			"invalid command %.64q; expected inject FAULT, clear FAULT, start, pause, resume, cancel, finish, "+
				"take-part or power-cycle, followed by an optional id",
			strings.Join(tokens, " "),
		)
	}
	if len(args) == 1 {
		i := slices.IndexFunc(set, func(s simulator.Simulator) bool { return s.Entry.ID == args[0] })
		if i < 0 {
			return fmt.Errorf("unknown simulator %q; expected an id such as %s", args[0], set[0].Entry.ID)
		}
		set = set[i : i+1]
	}
	for _, s := range set {
		action(s.Machine)
	}
	return nil
}
