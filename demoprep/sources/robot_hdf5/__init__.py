"""The HDF5 files of robomimic, LIBERO and ALOHA."""
