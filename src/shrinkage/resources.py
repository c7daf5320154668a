"""The memory and the cores that this process may use."""


def free_memory() -> float:
    import psutil

    return psutil.virtual_memory().available
