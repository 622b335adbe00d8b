package inventory

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"time"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/wire"
	"github.com/printherd/printherd/internal/filament"
)

type orderInput struct {
	Material       string  `json:"material" pattern:"\\S" maxlen:"40"`
	Color          string  `json:"color" maxlen:"64" doc:"The supplier's name."`
	WeightKG       float64 `json:"kg" min:"0.1" max:"1000"`
	Note           string  `json:"note,omitempty" maxlen:"500"`
	IdempotencyKey string  `json:"idempotency_key,omitempty" maxlen:"200" doc:"An order with a repeated key is rejected."`
}

// orderRecord is the webhook's request body. It is also stored, to record that the order was sent.
type orderRecord struct {
	OrderID     string    `json:"order_id"`
	Material    string    `json:"material"`
	Color       string    `json:"color"`
	WeightKG    float64   `json:"kg"`
	Note        string    `json:"note,omitempty"`
	RequestedBy string    `json:"asked_by"`
	ApprovedBy  string    `json:"approved_by"`
	OrderedAt   time.Time `json:"at"`
}

func (v *inventory) planOrder(_ context.Context, _ access.Caller, in orderInput) (operation.Plan, string, error) {
	if v.webhookURL == "" {
		return operation.Plan{}, "", errcode.Errorf(
			errcode.Unsupported,
			"no order webhook is configured; set inventory.order_webhook in the farm configuration",
		)
	}
	id := wire.NewID()
	if in.IdempotencyKey != "" {
		id = fmt.Sprintf("%.12x", sha256.Sum256([]byte(in.IdempotencyKey)))
	}
	plan := operation.Plan{
		Question: fmt.Sprintf("Order %g kg of %q in the color %q?", in.WeightKG, in.Material, in.Color),
		Details:  []string{"The order is posted once to the owner's webhook, and may spend money."},
	}
	if in.Note != "" {
		plan.Details = append(plan.Details, fmt.Sprintf("Note: %q", in.Note))
	}
	return plan, id, nil
}

func (v *inventory) runOrder(
	ctx context.Context,
	grant operation.Grant,
	in orderInput,
	id string,
) (orderRecord, error) {
	order := orderRecord{
		id,
		filament.NormalizeMaterial(in.Material),
		in.Color,
		in.WeightKG,
		in.Note,
		grant.Caller.Name,
		grant.DecidedBy,
		time.Now().UTC(),
	}
	body, err := wire.Marshal(order)
	if err != nil {
		return order, err
	}
	// The errors of net/http contain the URL, which is a secret, so they are not returned.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, v.webhookURL.Reveal(), bytes.NewReader(body))
	if err != nil {
		return order, errcode.Errorf(
			errcode.Unsupported,
			"inventory.order_webhook is not a valid URL; expected an http or https URL",
		)
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "Idempotency-Key": {id}}
	if err := v.orders.Create(ctx, id, order); errcode.CodeOf(err) == errcode.Conflict {
		return order, errcode.Errorf(
			errcode.Conflict,
			"idempotency_key: order %s was already sent with this key; use a new key for a new order",
			id,
		)
	} else if err != nil {
		return order, err
	}
	response, err := v.client.Do(request)
	if isDialError(err) {
		_ = v.orders.Delete(ctx, id)
		return order, errcode.Errorf(
			errcode.Unavailable,
			"connection to inventory.order_webhook failed; no order was sent (order_id %s)", id,
		)
	} else if err != nil {
		return order, errcode.Errorf(
			errcode.OutcomeUnknown,
			"inventory.order_webhook did not respond, and may have received order %s; check with the supplier "+
				"before ordering again",
			id,
		)
	}
	response.Body.Close()
	if response.StatusCode/100 != 2 {
		return order, errcode.Errorf(
			errcode.OutcomeUnknown,
			"inventory.order_webhook responded to order %s with status %d; check with the supplier before ordering "+
				"again",
			id,
			response.StatusCode,
		)
	}
	return order, nil
}
