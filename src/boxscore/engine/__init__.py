"""How results are computed quickly and by parts: runs, ranked detections, curve points and lazy tables."""
