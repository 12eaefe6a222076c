"""An LSTM has four times the parameters of an Elman layer, and a GRU a quarter fewer than the LSTM.

After Hung-yi Lee's lecture on recurrent networks.
"""

from recurra import Recurrent


def run(inputs, units):
    return {name: Recurrent(name, inputs, units).parameter_count for name in ("elman", "gru", "lstm")}


if __name__ == "__main__":
    counts = run(inputs=100, units=128)
    for name, count in counts.items():
        print(f"{name:6}{count:8,} = {count / counts['elman']:.3f} Elman layers")
