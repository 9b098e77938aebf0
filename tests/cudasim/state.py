"""What tests set before they run the simulator, and read afterwards."""

from dataclasses import dataclass


@dataclass(slots=True)
class Counters:
    launches: int = 0  # of RawModule kernels only
    syncs: int = 0  # calls that would wait for the device

    def reset(self):
        self.launches = self.syncs = 0


@dataclass(slots=True)
class Settings:
    seed: int = 0  # the same launch with the same seed runs in the same order


counters = Counters()
settings = Settings()
