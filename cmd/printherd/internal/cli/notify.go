package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/printherd/printherd/cmd/printherd/app"
	"github.com/printherd/printherd/cmd/printherd/internal/paths"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/textformat"
	"github.com/printherd/printherd/services/notify"
)

type notifyTestCommand struct {
	Channel    string `arg:"" optional:"" help:"The name of one channel. By default, all."`
	ConfigPath string `name:"config" type:"path" placeholder:"FILE" help:"The configuration. By default, printherd.yaml in this directory."`
	PublicURL  string `name:"public-url" placeholder:"URL" help:"The link to send, as given to serve."`
}

func (c *notifyTestCommand) Run(ctx context.Context, streams *console) error {
	path := cmp.Or(c.ConfigPath, paths.DefaultConfig)
	farmConfig, err := config.Load(path, listPrinterKinds())
	if err != nil {
		return err
	}
	var labels []string
	for _, channel := range farmConfig.Notify.Channels {
		labels = append(labels, channel.Label())
	}
	if len(labels) == 0 {
		return fmt.Errorf(
			"%s has no channel to test; add a channel to notify.channels, as described in docs/notifications.md",
			path,
		)
	}
	channels := slices.DeleteFunc(
		farmConfig.Notify.Channels,
		func(channel config.Channel) bool { return c.Channel != "" && channel.Label() != c.Channel },
	)
	if len(channels) == 0 {
		return fmt.Errorf("%s has no channel %q; expected one of %s", path, c.Channel, textformat.JoinTruncated(labels))
	}
	failedCount := 0
	for _, channel := range channels {
		outcome := "sent"
		if err := notify.SendTestMessage(ctx, channel, cmp.Or(c.PublicURL, "http://"+app.DefaultListen)); err != nil {
			outcome = "failed: " + err.Error()
			failedCount++
		}
		fmt.Fprintf(streams.Out, "%s: %s\n", channel.Label(), outcome)
	}
	if failedCount > 0 {
		return fmt.Errorf("%d of %d channels failed to send the test message", failedCount, len(channels))
	}
	return nil
}
