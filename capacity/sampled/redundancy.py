from dataclasses import dataclass
@dataclass
class Interpolated:
    model:object;k:int;prior:object;axes:object;values:object
