# Four shards as an Indexed Job. The image is your own: caliper, the agent CLI, and the spec with
# its skills in /eval. When the Job is complete, from any pod that mounts the volume:
#
#   caliper merge /results/*/shard.json --output /results/run.json
apiVersion: batch/v1
kind: Job
metadata:
  name: skill-eval
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimitPerIndex: 2
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: caliper
          image: my-skill-eval:latest
          workingDir: /results
          command: [sh, -ec]
          # Each shard saves its runs in a folder of its own, so a pod that replaces another resumes that one's run.
          # Empty the volume before you start a new Job.
          args:
            - |
              shard=$(expr "$JOB_COMPLETION_INDEX" + 1)
              mkdir -p "$shard/.caliper"
              cd "$shard"
              exec caliper run /eval/my-skill.eval.yaml --k 20 --shard "$shard/4" --resume --output shard.json
          env:
            - name: ANTHROPIC_API_KEY
              valueFrom:
                secretKeyRef: { name: model-provider, key: api-key }
          volumeMounts:
            - { name: results, mountPath: /results }
      volumes:
        - name: results
          persistentVolumeClaim: { claimName: skill-eval-results } # ReadWriteMany
