"""The export to LeRobot v3.0 and v2.1, which needs only PyArrow and PyAV."""
