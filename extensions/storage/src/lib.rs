//! Freshet's file_storage extension.
