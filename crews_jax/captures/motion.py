SHAPE = {"frames": 64, "bins": 20}
