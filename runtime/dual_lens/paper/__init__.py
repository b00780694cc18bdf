"""ZeDuSR (Xu, Yao and Xiong, CVPR 2023), as published."""
