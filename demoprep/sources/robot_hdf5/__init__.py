"""The HDF5 files of robomimic, Isaac Lab, LIBERO and ALOHA."""
