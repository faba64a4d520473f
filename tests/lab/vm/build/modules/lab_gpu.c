// SPDX-License-Identifier: GPL-2.0-or-later
/* Makes QEMU's PCI test device pass for a Tesla T4, since QEMU cannot give a device another vendor's ID. */
#include <linux/module.h>
#include <linux/pci.h>

static int __init lab_gpu_init(void)
{
	struct pci_dev *device = pci_get_device(PCI_VENDOR_ID_REDHAT, 0x0005, NULL);

	if (!device)
		return -ENODEV;
	device->vendor = PCI_VENDOR_ID_NVIDIA;
	device->device = 0x1eb8;
	device->class = PCI_CLASS_DISPLAY_3D << 8;
	pci_dev_put(device);
	return 0;
}

module_init(lab_gpu_init);
MODULE_LICENSE("GPL");
