package rule

import "slices"

// A Cost is what a task takes from the budgets of one name.
type Cost struct {
	Name     string
	Reserved int // by each attempt
	Charged  int // to the latest
	payments []Payment
	first    [1]Payment // room for the usual payments
}

// A Payment says where the units From up to To of an attempt were charged, so that
// a refund takes nothing from another attempt.
type Payment struct {
	At       Time // or what a shared store knows the charge by
	From, To int
	lineage  *lineage
	era      uint64
}

// Pay records p, once for all the windows of an era.
func (c *Cost) Pay(p Payment) {
	if c.payments == nil {
		c.payments = c.first[:0]
	}
	if n := len(c.payments); p.From < p.To && (n == 0 || c.payments[n-1] != p) {
		c.payments = append(c.payments, p)
	}
}

// Refund removes and returns what has been paid beyond Charged.
func (c *Cost) Refund() (refunds []Payment) {
	for i, p := range c.payments {
		if p.From = max(p.From, c.Charged); p.From < p.To {
			refunds, c.payments[i].To = append(refunds, p), p.From
		}
	}
	c.payments = slices.DeleteFunc(c.payments, func(p Payment) bool { return p.From == p.To })
	return refunds
}

// Costs are those of one task. The nil Costs has none.
type Costs struct {
	List    []Cost
	TakenAt Time // of the latest attempt
}

// Find returns the cost of that name, or nil.
func (c *Costs) Find(name string) *Cost {
	for i := 0; c != nil && i < len(c.List); i++ {
		if c.List[i].Name == name {
			return &c.List[i]
		}
	}
	return nil
}

// Of returns what an attempt takes from r.
func (c *Costs) Of(r *Rate) int {
	if r.Name == "" {
		return 1
	}
	if cost := c.Find(r.Name); cost != nil {
		return cost.Reserved
	}
	return 0
}

// Equal reports whether c reserves the same as other.
func (c *Costs) Equal(other *Costs) bool { return c.within(other) && other.within(c) }

func (c *Costs) within(other *Costs) bool {
	return c == nil || !slices.ContainsFunc(c.List, func(c Cost) bool { return c.Reserved > other.Of(&Rate{Name: c.Name}) })
}

// Granted begins an attempt whose reservation a shared store knows by at.
func (c *Costs) Granted(at Time) {
	for i := 0; c != nil && i < len(c.List); i++ {
		cost := &c.List[i]
		cost.Charged, cost.payments = cost.Reserved, cost.payments[:0]
		cost.Pay(Payment{At: at, To: cost.Reserved})
	}
}
