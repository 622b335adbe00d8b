package notify

import (
	"bytes"
	"context"
	"image"
	"image/jpeg"

	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/notifier"
)

// SendTestMessage sends a test message through the channel that settings configures, in the format of a STOP: urgent,
// with an image and link. It needs no running farm, and ignores quiet hours.
func SendTestMessage(ctx context.Context, settings config.Channel, link string) error {
	channel, err := notifier.New(settings)
	if err != nil {
		return err
	}
	gradient := image.NewGray(image.Rect(0, 0, 256, 144))
	for i := range gradient.Pix {
		gradient.Pix[i] = uint8(i % gradient.Stride)
	}
	var jpegBuffer bytes.Buffer
	if err := jpeg.Encode(&jpegBuffer, gradient, nil); err != nil {
		return err
	}
	return channel.Send(ctx, notifier.Message{
		ID: "test-" + wire.NewID(), Kind: "test", Title: "A test from printherd", IsUrgent: true, Link: link,
		Body:  "A STOP will arrive like this. Check that it would wake you, and that its link opens on this device.",
		Image: &notifier.Image{MIMEType: "image/jpeg", Data: jpegBuffer.Bytes()},
	})
}
