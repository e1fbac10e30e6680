package options

import (
	goflag "flag"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	logsapi "k8s.io/component-base/logs/api/v1"
	logsjson "k8s.io/component-base/logs/json"
	"k8s.io/klog/v2"
)

const (
	formatText = "text"
	formatJSON = "json"
)

// severities are klog's, by number.
var severities = []string{"INFO", "WARNING", "ERROR", "FATAL"}

type logging struct {
	verbosity    int
	format       string
	toStderr     bool
	alsoToStderr bool
	file         string
	threshold    int
}

func (l *logging) resolve(threshold string) error {
	l.threshold = slices.Index(severities, strings.ToUpper(threshold))
	if number, err := strconv.Atoi(threshold); err == nil {
		l.threshold = number
	}
	switch {
	case l.threshold < 0 || l.threshold > math.MaxInt32:
		return invalid("stderrthreshold", threshold, "want INFO, WARNING, ERROR, FATAL or a number from 0 to 3")
	case l.format != formatText && l.format != formatJSON:
		return invalid("logging-format", l.format, "want text or json")
	case l.verbosity > math.MaxInt8:
		return invalid("v", strconv.Itoa(l.verbosity), "want at most %d; 4 is already detailed", math.MaxInt8)
	}
	return nil
}

// SetUpLogging configures klog, which is global. Call it once, before anything logs, and call
// klog.Flush before exiting.
func (o *Options) SetUpLogging() error {
	l := o.logging
	// Without a file, klog would write to the temporary folder, which the image lacks.
	toFile := !l.toStderr && l.file != ""
	var file *os.File
	if toFile {
		// klog opens its file late and exits if it cannot, so try first.
		var err error
		if file, err = openLog(l.file); err != nil {
			return fmt.Errorf("--log-file: %w", err)
		}
	}

	set := goflag.NewFlagSet("klog", goflag.ContinueOnError)
	klog.InitFlags(set)
	for name, value := range map[string]any{
		"v":               l.verbosity,
		"logtostderr":     !toFile,
		"alsologtostderr": l.alsoToStderr,
		"log_file":        l.file,
		"stderrthreshold": l.threshold,
		// Before 1.36 the threshold applied only beside a file.
		"legacy_stderr_threshold_behavior": since(36, false, true),
	} {
		// An older release line may have a klog from before the last of these.
		if set.Lookup(name) == nil {
			continue
		}
		if err := set.Set(name, fmt.Sprint(value)); err != nil {
			return fmt.Errorf("set up logging: %s: %w", name, err)
		}
	}

	if l.format == formatText {
		klog.ClearLogger()
		if toFile {
			klog.StartFlushDaemon(second)
			return file.Close()
		}
		return nil
	}
	var out io.Writer = os.Stderr
	if toFile {
		out = file
		if l.alsoToStderr {
			out = io.MultiWriter(file, os.Stderr)
		}
	}
	logger, control := logsjson.NewJSONLogger(logsapi.VerbosityLevel(l.verbosity), logsjson.AddNopSync(out), nil, nil)
	klog.SetLoggerWithOptions(logger, klog.ContextualLogger(true), klog.FlushLogger(control.Flush))
	return nil
}

func openLog(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
}
