"""Small surveys to cut up."""

import numpy as np

import pcl_kernels as pk

ORIGIN = np.array([500_000, 5_400_000, 0])


def hillside(count=20_000, side=200, crs="EPSG:25832"):
    """Ground with some roofs. `gps_time` numbers the points, and `user_data` is 1 on a roof."""
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, side, (2, count))
    is_roof = (abs(x % 50 - 25) > 19) & (abs(y % 50 - 25) > 19)
    xyz = np.column_stack([x, y, ground_at(x, y) + 8 * is_roof]).round(2) + ORIGIN
    fields = {
        "gps_time": np.arange(count, dtype=float),
        "intensity": rng.integers(0, 4000, count, np.uint16),
        "classification": np.zeros(count, np.uint8),
        "withheld": np.zeros(count, np.uint8),
        "user_data": is_roof.astype(np.uint8),
    }
    return pk.Cloud(xyz, fields, {"crs": crs, "scale": [0.01] * 3, "offset": ORIGIN.tolist()})


def ground_at(x, y):
    return 300 + 0.05 * x + 2 * np.sin(y / 40)


def write_all(folder, **clouds):
    folder.mkdir(exist_ok=True)
    for name, cloud in clouds.items():
        pk.write(folder / f"{name}.laz", cloud)
    return folder


def quarters(cloud):
    east, north = (cloud.xyz[:, :2] >= cloud.xyz[:, :2].mean(axis=0).round()).T
    return {f"q{number}": cloud[east + 2 * north == number] for number in range(4)}


def read_all(folder):
    """In the order of `hillside`."""
    cloud = pk.Cloud.concatenate(map(pk.read, sorted(folder.rglob("*.laz"))))
    return cloud[np.argsort(cloud["gps_time"])]


def times_written(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("*.laz")}
