"""fairseq-train under mlsctl's control: `python lockstep.py DESCRIPTOR ARGUMENTS...`.

The batches, model, loss, optimiser and schedule are fairseq's. But after each update it waits for
orders, in place of deciding for itself when to validate, save and stop. Orders come on standard
input and replies go to DESCRIPTOR, as one JSON object a line. Tensors travel in files.
"""

import importlib
import json
import math
import os
import queue
import signal
import sys
import threading
from functools import partialmethod
from typing import Any
from urllib.parse import unquote

Message = dict[str, Any]


class Channel:
    def __init__(self, descriptor: int) -> None:
        self._replies = os.fdopen(descriptor, "w", buffering=1)
        self._orders: queue.Queue[Message] = queue.Queue()
        threading.Thread(target=self._listen, daemon=True).start()

    def reply(self, message: Message) -> None:
        self._replies.write(json.dumps(message) + "\n")

    def next_order(self) -> Message:
        return self._orders.get()

    def _listen(self) -> None:
        # A reader of its own, since Python cannot shut down while a thread is inside sys.stdin.
        for line in os.fdopen(0, "rb", buffering=0):
            self._orders.put(json.loads(line))
        os._exit(0)  # mlsctl has ended, however it did.


class Lockstep:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._sums = {"loss": 0.0, "nll_loss": 0.0, "ntokens": 0.0}
        self._cli: Any = importlib.import_module("fairseq_cli.train")
        self._torch: Any = importlib.import_module("torch")
        self._train_as_usual = self._cli.main
        self._start_as_usual = self._cli.checkpoint_utils.load_checkpoint

    def run(self) -> None:
        cli = self._cli
        cli.main = self._train
        cli.checkpoint_utils.load_checkpoint = self._start
        cli.validate_and_save = self._after_update
        # Otherwise it skips an update that runs out of memory.
        cli.Trainer.train_step = partialmethod(cli.Trainer.train_step, raise_oom=True)
        # torch does not unquote the path of a file:// address.
        rendezvous: Any = importlib.import_module("torch.distributed.rendezvous")
        file_store = rendezvous.FileStore
        rendezvous.FileStore = lambda path, world_size: file_store(unquote(path), world_size)
        cli.cli_main()

    def _train(self, settings: Any) -> None:
        # fairseq heeds --device-id only when there are several processes.
        if not settings.common.cpu and self._torch.cuda.is_available():
            self._torch.cuda.set_device(settings.distributed_training.device_id)
        self._train_as_usual(settings)

    def _start(self, settings: Any, trainer: Any, **options: Any) -> Any:
        started = self._start_as_usual(settings, trainer, **options)
        self._trainer, self._batches = trainer, started[1]
        self._count_losses(trainer.task)
        self._obey({"device": trainer.device.type})
        return started

    def _after_update(self, settings: Any, trainer: Any, task: Any, batches: Any, *_: Any) -> Any:
        self._batches = batches
        self._obey(self._take_sums())
        return [None], False  # No validation loss, and no reason to stop.

    def _obey(self, reply: Message) -> None:
        """Reply to the last order, and carry out the next ones until one asks for an update."""
        actions: dict[str, Any] = {
            "validate": self._validate,
            "give_weights": lambda path: self._give(self._parameters(), path),
            "give_optimizer": lambda path: self._give(self._optimizer_tensors(), path),
            "restore": self._restore,
        }
        while True:
            self._channel.reply(reply)
            order = self._channel.next_order()
            if (name := order.pop("order")) == "update":
                return
            reply = actions[name](**order) or {}

    def _count_losses(self, task: Any) -> None:
        """fairseq's own meters are in bits, and rounded."""
        reduce_as_usual = task.reduce_metrics

        def reduce_metrics(outputs: list[Message], criterion: Any) -> None:
            for key in self._sums:
                self._sums[key] += sum(float(output.get(key, 0)) for output in outputs)
            reduce_as_usual(outputs, criterion)

        task.reduce_metrics = reduce_metrics

    def _take_sums(self) -> Message:
        sums, self._sums = self._sums, dict.fromkeys(self._sums, 0.0)
        return sums

    def _validate(self) -> Message:
        trainer = self._trainer
        self._cli.validate(trainer.cfg, trainer, trainer.task, self._batches, ["valid"])
        return self._take_sums()

    def _parameters(self) -> dict[str, Any]:
        return dict(self._trainer.get_model().named_parameters())

    def _optimizer_tensors(self) -> dict[str, Any]:
        return {
            f"{index}.{kind}": self._torch.as_tensor(value)
            for index, state in self._trainer.optimizer.state_dict()["state"].items()
            for kind, value in state.items()
        }

    def _give(self, tensors: dict[str, Any], path: str) -> None:
        if self._trainer.is_data_parallel_master:
            self._torch.save({name: value.detach().cpu() for name, value in tensors.items()}, path)

    def _restore(self, path: str, updates: int) -> None:
        saved = self._torch.load(path, map_location="cpu", weights_only=True)
        for name, parameter in self._parameters().items():
            parameter.data.copy_(saved["weights"][name])
        self._restore_optimizer(saved["optimizer"], updates)
        [batches_an_update] = self._trainer.cfg.optimization.update_freq
        epochs, rest = divmod(updates, math.ceil(len(self._batches) / batches_an_update))
        position = {"epoch": epochs + 1, "iterations_in_epoch": rest * batches_an_update}
        self._batches.load_state_dict({"version": 2, **position})

    def _restore_optimizer(self, tensors: dict[str, Any], updates: int) -> None:
        trainer = self._trainer
        saved = trainer.optimizer.state_dict() | {"state": {}}
        for name, tensor in tensors.items():
            index, kind = name.split(".")
            value = tensor if tensor.ndim else tensor.item()
            saved["state"].setdefault(int(index), {})[kind] = value
        trainer.set_num_updates(max(updates - 1, 0))
        for group in saved["param_groups"]:
            group["lr_old"] = trainer.get_lr()  # NAG rescales its momentum by this.
        trainer.optimizer.load_state_dict(saved)
        trainer.set_num_updates(updates)


def main() -> None:
    # A scheduler signals every process of a job, and mlsctl still needs this one to save.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, signal.SIG_IGN)
    channel = Channel(int(sys.argv.pop(1)))
    importlib.import_module("launch")
    Lockstep(channel).run()


if __name__ == "__main__":
    main()
