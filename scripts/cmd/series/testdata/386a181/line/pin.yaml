version: 1
upstream: ../upstream.git
ref: v1
commit: de7f673d08b38f45f62b09ddfe617c2ef157709f
regenerate: echo regenerated > generated.txt
check: grep -q three numbers.txt
