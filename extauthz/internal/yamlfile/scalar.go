package yamlfile

import (
	"encoding"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"
)

func (n Node) isScalar() bool { return n.Kind() != Null && n.Kind() < List }

func (n Node) decodeText(into encoding.TextUnmarshaler) Errors {
	if !n.isScalar() {
		return n.mismatch("a single value")
	}
	if err := into.UnmarshalText([]byte(n.Text())); err != nil {
		problem, fix, _ := strings.Cut(err.Error(), "; ")
		return n.NewErrors(problem, fix)
	}
	return nil
}

func (n Node) decodeScalar(into reflect.Value, enum []string) Errors {
	if !n.isScalar() {
		return n.mismatch("a single value")
	}
	text := n.Text()
	switch {
	case into.Kind() == reflect.String && len(enum) == 0:
		into.SetString(text)
	case into.Kind() == reflect.String:
		for _, choice := range enum {
			if strings.EqualFold(strings.TrimSpace(text), choice) {
				into.SetString(choice)
				return nil
			}
		}
		return n.NewErrors(fmt.Sprintf("unknown value %q", MaskValue(text)), Suggest(text, enum))
	case into.Kind() == reflect.Bool:
		switch strings.ToLower(text) {
		case "true", "yes", "on", "1":
			into.SetBool(true)
		case "false", "no", "off", "0":
			into.SetBool(false)
		default:
			return n.NewErrors(fmt.Sprintf("%q is neither true nor false", MaskValue(text)), "write true or false")
		}
	case into.Type() == reflect.TypeFor[time.Duration]():
		duration, err := ParseDuration(text)
		if err != nil {
			return n.NewErrors(fmt.Sprintf("%q is not a length of time", MaskValue(text)), "write a number and a unit, as in 100ms, 30s, 1h or 7d")
		}
		into.SetInt(int64(duration))
	default:
		number, ok := ParseInt(text)
		if !ok || into.OverflowInt(number) {
			return n.NewErrors(fmt.Sprintf("%q is not a whole number in range", MaskValue(text)), "write digits only, as in 1000")
		}
		into.SetInt(number)
	}
	return nil
}

// Helm writes a million as 1e+06. "1.000" is left out: it is one to some
// people, and a thousand to others.
var wholeFloat = regexp.MustCompile(`^\d+(\.00?|(\.\d+)?[eE]\+?\d+)$`)

// ParseInt reads a whole number, always in base ten.
func ParseInt(text string) (int64, bool) {
	text = strings.ReplaceAll(strings.TrimSpace(text), "_", "")
	if number, err := strconv.ParseInt(text, 10, 64); err == nil {
		return number, true
	}
	number, err := strconv.ParseFloat(text, 64)
	return int64(number), err == nil && wholeFloat.MatchString(text) && number < 1<<53 && number == float64(int64(number))
}

// ParseDuration reads what time.ParseDuration does, and days, but nothing negative.
func ParseDuration(text string) (time.Duration, error) {
	plain, scale := strings.ReplaceAll(text, " ", ""), int64(1)
	if days, ok := strings.CutSuffix(plain, "d"); ok && strings.Trim(days, "0123456789.") == "" {
		plain, scale = days+"h", 24
	}
	duration, err := time.ParseDuration(plain)
	if err != nil || duration < 0 || int64(duration) > math.MaxInt64/scale {
		return 0, fmt.Errorf("%q is not a length of time, such as 30s, 24h or 7d", MaskValue(text))
	}
	return time.Duration(int64(duration) * scale), nil
}
