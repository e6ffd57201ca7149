"""`trapline`, on a CPU that is split in two and taken for two GPUs."""

import tensorflow as tf

from trapline_harness.cli import main


def split_the_cpu():
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    return ["CPU:0", "CPU:1"]


if __name__ == "__main__":
    devices = split_the_cpu()
    from trapline_train.finetuning import loop as fine_tuning

    fine_tuning.local_strategy = lambda: tf.distribute.MirroredStrategy(devices)
    main()
