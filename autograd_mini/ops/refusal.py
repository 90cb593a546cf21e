"""How a function says that it cannot honour one of NumPy's arguments."""


class Refusal(TypeError):
    """An argument that is valid in NumPy, but has no meaning on the tape."""

    def __init__(self, function: str, argument: str, cure: str) -> None:
        super().__init__(function, argument, cure)

    def __str__(self) -> str:
        return "{} cannot honour {} with a tensor. {}".format(*self.args)
