// SPDX-License-Identifier: GPL-2.0-or-later
/* Stands in for NVIDIA's core module: it binds the GPU, and has /dev/nvidia0 and /dev/nvidiactl. */
#include <linux/pci.h>

#include "common.h"

#define NVIDIA_MAJOR 195

static bool hang_on_shutdown;
module_param(hang_on_shutdown, bool, 0644);
MODULE_PARM_DESC(hang_on_shutdown, "Never return from the device's shutdown, inside reboot(2)");

struct class *nvidia_class;
EXPORT_SYMBOL(nvidia_class);

static int probe(struct pci_dev *device, const struct pci_device_id *id)
{
	return 0;
}

static void shutdown(struct pci_dev *device)
{
	if (hang_on_shutdown)
		hang();
}

static const struct pci_device_id gpus[] = {{PCI_DEVICE(PCI_VENDOR_ID_NVIDIA, PCI_ANY_ID)}, {}};
static struct pci_driver driver = {.name = "nvidia", .id_table = gpus, .probe = probe, .shutdown = shutdown};

static int __init nvidia_init(void)
{
	int error = register_chrdev(NVIDIA_MAJOR, "nvidia", &operations);

	if (error)
		return error;
	nvidia_class = class_create(THIS_MODULE, "nvidia");
	device_create(nvidia_class, NULL, MKDEV(NVIDIA_MAJOR, 0), NULL, "nvidia0");
	device_create(nvidia_class, NULL, MKDEV(NVIDIA_MAJOR, 255), NULL, "nvidiactl");
	return pci_register_driver(&driver);
}

static void __exit nvidia_exit(void)
{
	pci_unregister_driver(&driver);
	device_destroy(nvidia_class, MKDEV(NVIDIA_MAJOR, 0));
	device_destroy(nvidia_class, MKDEV(NVIDIA_MAJOR, 255));
	class_destroy(nvidia_class);
	unregister_chrdev(NVIDIA_MAJOR, "nvidia");
}

module_init(nvidia_init);
module_exit(nvidia_exit);
