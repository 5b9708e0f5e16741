"""Each file here holds a group of targets: functions marked with @target."""
